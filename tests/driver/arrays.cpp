// Arrays and mipmapped arrays, with storage of their own or in imported memory.
#include "arrays.h"

Array* new_array(const Descriptor& descriptor, char* data) { return new Array{descriptor, data}; }
MipmappedArray* new_mipmapped_array(MipmappedArray::Storage storage) { return new MipmappedArray{{}, storage}; }
void retire_array(Array* array) { if (array->data) retire_pages(array->data, array->bytes()); }

static bool is_valid(const Descriptor& d) {
    const unsigned formats[] = {1, 2, 3, 8, 9, 0xa, 0x10, 0x20};
    if (!std::count(std::begin(formats), std::end(formats), d.format) || (d.channels != 1 && d.channels != 2 && d.channels != 4)) return false;
    if (!d.width || !d.height || (d.flags & Array::GATHER && d.shape() != Shape::FLAT)) return false;
    switch (d.shape()) {
        case Shape::FLAT: return d.width <= 131072 && d.height <= 65536;
        case Shape::VOLUME: return std::max({d.width, d.height, d.depth}) <= 16384;
        case Shape::LAYERED: return std::max(d.width, d.height) <= 32768 && d.depth && d.depth <= 2048;
        case Shape::CUBE_MAP: return d.width == d.height && d.width <= 32768 && d.depth == 6;
        default: return d.width == d.height && d.width <= 32768 && d.depth && d.depth <= 2046 && d.depth % 6 == 0;
    }
}

// At least one level, and none after the level of one pixel.
static std::vector<Descriptor> mip_chain(Descriptor d, unsigned levels) {
    std::vector<Descriptor> chain{d};
    bool is_volume = d.shape() == Shape::VOLUME;
    while (chain.size() < levels && std::max({d.width, d.height, is_volume ? d.depth : 1}) > 1) {
        for (size_t* size : {&d.width, &d.height, &d.depth})
            if (size != &d.depth || is_volume) *size = std::max<size_t>(*size / 2, 1);
        chain.push_back(d);
    }
    return chain;
}

static Array* allocate(const Descriptor& d) { return new_array(d, d.flags & Array::DEFERRED ? nullptr : new_pages(d.bytes())); }

EXPORT int cuArray3DCreate_v2(Array** array, const Descriptor* descriptor) {
    ENTER_CONTEXT;
    if (!is_valid(*descriptor)) return 1;
    (*array = allocate(*descriptor))->stands_alone = true;
    live_objects++;
    return 0;
}

EXPORT int cuArrayDestroy(Array* array) {
    ENTER;
    if (!std::exchange(array->stands_alone, false)) misuse("cuArrayDestroy was given a level, a mapped array or a destroyed one");
    retire_array(array), live_objects--;
    return 0;
}

EXPORT int cuArray3DGetDescriptor_v2(Descriptor* descriptor, Array* array) { ENTER; *descriptor = *array; return 0; }

EXPORT int cuMipmappedArrayCreate(MipmappedArray** handle, const Descriptor* descriptor, unsigned levels) {
    ENTER_CONTEXT;
    if (!is_valid(*descriptor)) return 1;
    *handle = new_mipmapped_array(MipmappedArray::OWN);
    for (auto& level : mip_chain(*descriptor, levels)) (*handle)->levels.push_back(allocate(level));
    live_objects++;
    return 0;
}

EXPORT int cuMipmappedArrayGetLevel(Array** array, MipmappedArray* handle, unsigned level) {
    ENTER;
    if (level >= handle->levels.size()) return 1;
    *array = handle->levels[level];
    return 0;
}

EXPORT int cuMipmappedArrayDestroy(MipmappedArray* handle) {
    ENTER;
    if (handle->levels.empty() || handle->storage == MipmappedArray::GRAPHICS) misuse("cuMipmappedArrayDestroy was given a mapped array or a destroyed one");
    for (Array* level : std::exchange(handle->levels, {})) {
        if (handle->storage == MipmappedArray::OWN) retire_array(level);
        level->data = nullptr;
    }
    live_objects--;
    return 0;
}

struct Requirements { size_t bytes, alignment; };

// The alignment is less than the granularity of cuMemCreate, so a caller must round up again.
static int find_requirements(Requirements* requirements, const std::vector<Array*>& levels) {
    const size_t ALIGNMENT = 512;
    if (levels.empty() || !(levels[0]->flags & Array::DEFERRED)) return 1;
    size_t bytes = 0;
    for (Array* level : levels) bytes += level->bytes();
    *requirements = {(bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, ALIGNMENT};
    return 0;
}
EXPORT int cuArrayGetMemoryRequirements(Requirements* requirements, Array* array, int) { ENTER; return find_requirements(requirements, {array}); }
EXPORT int cuMipmappedArrayGetMemoryRequirements(Requirements* requirements, MipmappedArray* handle, int) {
    ENTER;
    return find_requirements(requirements, handle->levels);
}

struct ExternalMemory { char* data; size_t bytes; };
struct ExternalHandle { int type; union { int descriptor; void* others[2]; }; uint64_t bytes; unsigned flags; };
struct ExternalArray { uint64_t offset; Descriptor descriptor; unsigned levels; };

// It takes the descriptor over, but only if it succeeds. As in GL, an import that is not dedicated is unbacked.
EXPORT int cuImportExternalMemory(ExternalMemory** memory, const ExternalHandle* handle) {
    ENTER_CONTEXT;
    if (handle->type != 1 /* opaque descriptor */ || handle->type != SHAREABLE_TYPE) return 1;
    if (!handle->bytes || handle->bytes > shareable_size(handle->descriptor)) return 1;
    char* data = reserve_addresses(handle->bytes);
    if (!data) return 2;
    if (handle->flags & 1) map_shareable(handle->descriptor, data, handle->bytes);
    protect_pages(data, handle->bytes, Access::READ_WRITE);
    close_shareable(handle->descriptor);
    *memory = new ExternalMemory{data, handle->bytes};
    live_objects++;
    return 0;
}

// Its arrays may no longer be used, and must still be destroyed.
EXPORT int cuDestroyExternalMemory(ExternalMemory* memory) {
    ENTER;
    retire_pages(memory->data, memory->bytes), live_objects--;
    delete memory;
    return 0;
}

// The levels follow each other with no gaps, which is also how the stand-in libEGL lays them out.
EXPORT int cuExternalMemoryGetMappedMipmappedArray(MipmappedArray** handle, ExternalMemory* memory, const ExternalArray* array) {
    ENTER_CONTEXT;
    if (!is_valid(array->descriptor) || array->descriptor.flags & Array::DEFERRED || array->offset > memory->bytes) return 1;
    auto chain = mip_chain(array->descriptor, array->levels);
    size_t end = array->offset;
    for (auto& level : chain) end += level.bytes();
    if (chain.size() != array->levels || end > memory->bytes) return 1;
    *handle = new_mipmapped_array(MipmappedArray::EXTERNAL);
    char* data = memory->data + array->offset;
    for (auto& level : chain) (*handle)->levels.push_back(new_array(level, std::exchange(data, data + level.bytes())));
    live_objects++;
    return 0;
}
