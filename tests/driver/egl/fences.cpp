// What GL wrote before a fence reaches the memory only once the host has seen that fence pass.
#include <algorithm>
#include <thread>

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
    for (; !group.results.empty() && group.results.front().fence <= fence; group.results.pop_front())
        group.results.front().mailbox->write(group.results.front().offset, group.results.front().bytes);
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

// As behind the redraws of a swap chain, the last `queued_fences` fences pass only when waited for.
static auto& newest_fences = *new std::deque<void*>;

static bool is_queued(void* sync) {
    CurrentGroup locked;
    while (newest_fences.size() > (size_t)testdriver_setting("queued_fences")) newest_fences.pop_front();
    return std::count(newest_fences.begin(), newest_fences.end(), sync);
}

// Where nothing is imported, fences are Mesa's own.
WRAP(void*, glFenceSync, (unsigned condition, unsigned flags)) {
    CurrentGroup group;
    void* sync = gl<void*>("glFenceSync", condition, flags);
    if (testdriver_setting("queued_fences")) newest_fences.push_back(sync);
    if (sync && !(group->buffers.empty() && group->textures.empty() && group->changes.empty() && group->results.empty())) group->fences[sync] = {add_fence(*group), 0};
    return sync;
}

WRAP(unsigned, glClientWaitSync, (void* sync, unsigned flags, uint64_t timeout)) {
    if (!timeout && is_queued(sync)) return TIMEOUT_EXPIRED;
    // The redraws before those have finished.
    if (testdriver_setting("queued_fences")) timeout = 1000000000;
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

// A query's result reaches imported memory by itself, a little later, and its fence then passes.
WRAP(void, glGetQueryBufferObjectui64v, (unsigned query, unsigned buffer, unsigned name, long offset)) {
    CurrentGroup group;
    if (auto imported = group->buffers.extract(buffer)) group->mailboxes.insert(std::move(imported));
    if (!group->mailboxes.count(buffer)) return gl("glGetQueryBufferObjectui64v", query, buffer, name, offset);
    // Mesa leaves this as it is if the query was never made, as in a display list.
    uint64_t result = 0, fence = add_fence(*group);
    gl("glGetQueryObjectui64v", query, name, &result);
    group->results.push_back({fence, group->mailboxes[buffer], size_t(offset), Bytes((char*)&result, sizeof result)});
    std::thread([shared = group.share(), fence] {
        do std::this_thread::sleep_for(std::chrono::microseconds(200));
        while (testdriver_setting("busy_gl"));
        CurrentGroup locked;
        pass(*shared, fence);
    }).detach();
}
