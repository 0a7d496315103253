// What GL wrote before a fence reaches the memory only once the host has seen that fence pass.
#include "egl.h"

const unsigned ALREADY_SIGNALED = 0x911A, TIMEOUT_EXPIRED = 0x911B, CONDITION_SATISFIED = 0x911C;

static uint64_t add_fence(Group& group) {
    uint64_t fence = ++group.last_fence;
    gl("glFinish");
    for (auto* imports : {&group.buffers, &group.textures})
        for (auto& [name, import] : *imports)
            if (auto copy = import->take_changes()) group.changes.push_back({fence, import, copy});
    return fence;
}

static void pass(Group& group, uint64_t fence) {
    if (fence <= group.passed_fence) return;
    for (auto& [name, import] : group.buffers)
        if (import->in_use_until > group.passed_fence) import->check_unchanged();
    for (; !group.changes.empty() && group.changes.front().fence <= fence; group.changes.pop_front())
        group.changes.front().import->store(*group.changes.front().copy);
    group.passed_fence = fence;
}

// A fence that is only polled passes at the third asking.
static bool has_passed(void* sync, bool waits) {
    CurrentGroup group;
    auto entry = group->fences.find(sync);
    if (entry == group->fences.end()) return true;
    auto& fence = entry->second;
    if (waits || ++fence.queries >= 3) pass(*group, fence.number);
    return fence.number <= group->passed_fence;
}

// Where nothing is imported, fences are Mesa's own.
WRAP(void*, glFenceSync, (unsigned condition, unsigned flags)) {
    CurrentGroup group;
    void* sync = gl<void*>("glFenceSync", condition, flags);
    if (sync && !(group->buffers.empty() && group->textures.empty() && group->changes.empty())) group->fences[sync] = {add_fence(*group), 0};
    return sync;
}

WRAP(unsigned, glClientWaitSync, (void* sync, unsigned flags, uint64_t timeout)) {
    unsigned result = gl<unsigned>("glClientWaitSync", sync, flags, timeout);
    return (result == ALREADY_SIGNALED || result == CONDITION_SATISFIED) && !has_passed(sync, timeout > 0) ? TIMEOUT_EXPIRED : result;
}

WRAP(void, glGetSynciv, (void* sync, unsigned name, int capacity, int* length, int* value)) {
    const int STATUS = 0x9114, UNSIGNALED = 0x9118, SIGNALED = 0x9119;
    gl("glGetSynciv", sync, name, capacity, length, value);
    if (name == STATUS && capacity > 0 && *value == SIGNALED && !has_passed(sync, false)) *value = UNSIGNALED;
}

WRAP(void, glDeleteSync, (void* sync)) {
    CurrentGroup()->fences.erase(sync);
    gl("glDeleteSync", sync);
}

WRAP(void, glFinish, ()) {
    CurrentGroup group;
    pass(*group, add_fence(*group));
}
