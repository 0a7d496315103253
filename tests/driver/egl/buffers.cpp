// Imported buffers, in the real driver's worst case: GL always works on a copy of its own. Only a copy
// between buffers reads the true memory, and only a copy into the buffer makes GL's copy fresh.
#include "egl.h"

const unsigned COPY_READ = 0x8F36, COPY_WRITE = 0x8F37;

static unsigned bound_buffer(unsigned target) {
    static const std::pair<unsigned, unsigned> queries[] = {
        {0x8892, 0x8894}, {0x8893, 0x8895}, {0x88EB, 0x88ED}, {0x88EC, 0x88EF}, {0x8A11, 0x8A28}, {0x8C2A, 0x8C2A}, {0x8C8E, 0x8C8F}, {0x8F36, 0x8F36},
        {0x8F37, 0x8F37}, {0x8F3F, 0x8F43}, {0x90D2, 0x90D3}, {0x90EE, 0x90EF}, {0x9192, 0x9193}, {0x92C0, 0x92C1}, {0x80EE, 0x80EF}};
    for (auto [known, query] : queries)
        if (known == target) return gl_integer(query);
    return 0;
}

namespace {

struct Staging {
    unsigned name;
    Staging(size_t bytes, const char* data) {
        gl("glGenBuffers", 1, &name);
        BufferBinding bound(COPY_WRITE, COPY_WRITE, name);
        gl("glBufferData", COPY_WRITE, bytes, data, 0x88E1);
    }
    ~Staging() { gl("glDeleteBuffers", 1, &name); }
};

void copy(unsigned source, unsigned target, long source_offset, long target_offset, long bytes) {
    BufferBinding read(COPY_READ, COPY_READ, source), write(COPY_WRITE, COPY_WRITE, target);
    gl("glCopyBufferSubData", COPY_READ, COPY_WRITE, source_offset, target_offset, bytes);
}

struct Buffer : Import {
    unsigned name;
    Buffer(unsigned name, std::shared_ptr<Memory> memory, size_t offset, size_t bytes) : Import(memory, offset, bytes), name(name) {}

    // Through a second buffer, because the extension forbids mapping this one.
    Bytes read_copy() const override {
        Staging staging(bytes, nullptr);
        copy(name, staging.name, 0, 0, bytes);
        BufferBinding bound(COPY_READ, COPY_READ, staging.name);
        return Bytes(gl<char*>("glMapBufferRange", COPY_READ, 0l, bytes, 1), bytes);
    }

    void write_copy(const Bytes& contents) override { copy(Staging(bytes, contents.data()).name, name, 0, 0, bytes); }
};

}  // namespace

static bool import_buffer(unsigned name, long bytes, unsigned memory_object, uint64_t offset) {
    CurrentGroup group;
    auto memory = group->memory(memory_object, offset, bytes);
    if (!memory || !name || !bytes || group->buffers.count(name)) return false;
    BufferBinding bound(COPY_WRITE, COPY_WRITE, name);
    gl("glBufferStorage", COPY_WRITE, bytes, nullptr, 0x100 /* dynamic */);
    (group->buffers[name] = std::make_shared<Buffer>(name, memory, offset, bytes))->start();
    return true;
}

WRAP(void, glBufferStorageMemEXT, (unsigned target, long bytes, unsigned memory, uint64_t offset)) {
    if (!import_buffer(bound_buffer(target), bytes, memory, offset)) gl("glBufferStorageMemEXT", target, bytes, memory, offset);
}

WRAP(void, glNamedBufferStorageMemEXT, (unsigned name, long bytes, unsigned memory, uint64_t offset)) {
    if (!import_buffer(name, bytes, memory, offset)) gl("glNamedBufferStorageMemEXT", name, bytes, memory, offset);
}

WRAP(void, glDeleteBuffers, (int count, const unsigned* names)) {
    for (int i = 0; i < count; i++) CurrentGroup()->buffers.erase(names[i]), CurrentGroup()->mailboxes.erase(names[i]);
    gl("glDeleteBuffers", count, names);
}

// False if Mesa is still to make the copy.
static bool copy_imported(unsigned source, unsigned target, long source_offset, long target_offset, long bytes) {
    CurrentGroup group;
    if (group->mailboxes.count(target) && group->buffers.count(source)) {
        group->mailboxes[target]->write(target_offset, group->buffers[source]->contents().substr(source_offset, bytes));
        return true;
    }
    if (bytes > 0 && group->buffers.count(target) && !testdriver_setting("no_refresh")) {
        Import& import = *group->buffers[target];
        if (import.in_use_until > group->passed_fence) import.check_unchanged();
        import.refresh();
        import.in_use_until = group->last_fence + 1;
    }
    if (source == target || !target || !group->buffers.count(source)) return false;
    Bytes contents = group->buffers[source]->contents();
    copy(Staging(contents.size(), contents.data()).name, target, source_offset, target_offset, bytes);
    return true;
}

WRAP(void, glCopyBufferSubData, (unsigned source, unsigned target, long source_offset, long target_offset, long bytes)) {
    if (!copy_imported(bound_buffer(source), bound_buffer(target), source_offset, target_offset, bytes))
        gl("glCopyBufferSubData", source, target, source_offset, target_offset, bytes);
}

WRAP(void, glCopyNamedBufferSubData, (unsigned source, unsigned target, long source_offset, long target_offset, long bytes)) {
    if (!copy_imported(source, target, source_offset, target_offset, bytes))
        gl("glCopyNamedBufferSubData", source, target, source_offset, target_offset, bytes);
}
