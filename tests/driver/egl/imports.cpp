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
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, object.is_dedicated ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, descriptor, 0);
    if (data != MAP_FAILED) object.memory.reset(new Memory{(char*)data, bytes});
    close(descriptor);
}

void Import::start() { write_copy(taken = seen = Bytes(data, bytes)); }

Bytes Import::merged(const Bytes& copy, Bytes contents) const {
    if (copy != seen)
        for (size_t i = 0; i < bytes; i++)
            if (copy[i] != seen[i]) contents[i] = copy[i];
    return contents;
}

Bytes Import::contents() const { return merged(read_copy(), Bytes(data, bytes)); }

void Import::refresh() {
    Bytes now(data, bytes);
    if (now == seen) return;
    write_copy(merged(read_copy(), now));
    taken = merged(taken, now);
    seen = std::move(now);
}

std::shared_ptr<Bytes> Import::take_changes() {
    Bytes copy = read_copy();
    return copy == taken ? nullptr : std::make_shared<Bytes>(taken = std::move(copy));
}

void Import::store(const Bytes& copy) { memcpy(data, (seen = copy).data(), bytes); }

void Import::check_unchanged() const {
    if (memcmp(data, seen.data(), bytes)) misuse("CUDA wrote to a shared buffer while GL may use it: no fence had passed since GL's copy into it");
}
