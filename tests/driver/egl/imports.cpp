// Memory objects, and how GL's copy of an imported object differs from the memory.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "egl.h"

Memory::~Memory() { munmap(data, bytes); }

std::shared_ptr<Memory> Group::memory(unsigned name, size_t offset, size_t bytes) {
    auto object = memory_objects.find(name);
    auto memory = object == memory_objects.end() ? nullptr : object->second.memory;
    return memory && offset <= memory->bytes && bytes <= memory->bytes - offset ? memory : nullptr;
}

// Mesa makes the names, and raises the errors for whatever is passed on to it.
WRAP(void, glMemoryObjectParameterivEXT, (unsigned name, unsigned parameter, const int* value)) {
    if (parameter == 0x9581 /* dedicated */) CurrentGroup()->memory_objects[name].is_dedicated = *value;
    gl("glMemoryObjectParameterivEXT", name, parameter, value);
}

WRAP(void, glDeleteMemoryObjectsEXT, (int count, const unsigned* names)) {
    for (int i = 0; i < count; i++) CurrentGroup()->memory_objects.erase(names[i]);
    gl("glDeleteMemoryObjectsEXT", count, names);
}

WRAP(void, glImportMemoryFdEXT, (unsigned name, uint64_t bytes, unsigned type, int descriptor)) {
    struct stat file;
    if (testdriver_setting("no_memory_objects") || type != 0x9586 /* opaque */ || fstat(descriptor, &file) || !bytes || bytes > (uint64_t)file.st_size)
        return gl("glImportMemoryFdEXT", name, bytes, type, descriptor);
    CurrentGroup group;
    auto& object = group->memory_objects[name];
    // The real driver sometimes leaves an import that is not dedicated unbacked, in silence.
    bool is_backed = object.is_dedicated && !testdriver_setting("unbacked_imports");
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, is_backed ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, descriptor, 0);
    if (data != MAP_FAILED) object.memory.reset(new Memory{(char*)data, bytes});
    close(descriptor);
}

// GL's copy is read back, because some formats do not keep every bit.
void Import::start() {
    write_copy(seen = Bytes(data, bytes));
    taken = unchanged = read_copy();
}

// `contents`, with the bytes in which `copy` differs from `before`.
static Bytes with_changes(Bytes contents, const Bytes& before, const Bytes& copy) {
    if (copy != before)
        for (size_t i = 0; i < copy.size(); i++)
            if (copy[i] != before[i]) contents[i] = copy[i];
    return contents;
}

Bytes Import::contents() const { return with_changes(Bytes(data, bytes), unchanged, read_copy()); }

void Import::refresh() {
    if (!memcmp(data, seen.data(), bytes)) return;
    Bytes copy = read_copy(), was_unchanged = std::move(unchanged), was_taken = std::move(taken);
    start();
    taken = with_changes(unchanged, was_unchanged, was_taken);
    if (copy != was_unchanged) write_copy(with_changes(unchanged, was_unchanged, copy));
}

std::shared_ptr<Bytes> Import::take_changes() {
    Bytes copy = read_copy();
    return copy == taken ? nullptr : std::make_shared<Bytes>(taken = std::move(copy));
}

void Import::store(const Bytes& copy) { memcpy(data, (seen = unchanged = copy).data(), bytes); }

void Import::check_unchanged() const {
    if (memcmp(data, seen.data(), bytes)) misuse("CUDA wrote to a shared buffer while GL may use it: no fence had passed since GL's copy into it");
}
