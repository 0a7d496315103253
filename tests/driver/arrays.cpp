// Arrays, and their surface and texture objects.
#include <algorithm>

#include "driver.h"

struct Descriptor { size_t width, height, depth; unsigned format, channels, flags; };
struct Resource { unsigned kind; Array* array; };
struct Sampling { unsigned address[3], filter, flags; };
struct Object { std::shared_ptr<Array> array; Sampling sampling; char* storage; };

// Retired arrays stay listed, so that no handle is ever seen twice.
static auto& arrays = *new std::map<Array*, std::shared_ptr<Array>>;
static auto& objects = *new std::map<unsigned long long, Object>;

std::shared_ptr<Array> new_array(size_t width, size_t height, size_t depth, unsigned format, unsigned channels) {
    unsigned channel_bytes = format >= 0x10 ? format / 8 : 1 << (format >= 8 ? format - 8 : format - 1);
    auto array = std::make_shared<Array>(Array{width, height, depth, format, channels, channels * channel_bytes, nullptr});
    array->data = new_pages(array->bytes());
    return arrays[array.get()] = array;
}

void retire_array(Array* array) { retire_pages(array->data, array->bytes()); }

EXPORT int cuArray3DCreate_v2(Array** array, const Descriptor* d) {
    ENTER_CONTEXT;
    *array = new_array(d->width, d->height, d->depth, d->format, d->channels).get();
    (*array)->flags = d->flags;
    live_objects++;
    return 0;
}
EXPORT int cuArrayDestroy(Array* array) { ENTER; retire_array(array), live_objects--; return 0; }
EXPORT int cuArray3DGetDescriptor_v2(Descriptor* d, Array* a) { ENTER; *d = {a->width, a->height, a->depth, a->format, a->channels, a->flags}; return 0; }

static int create(unsigned long long* handle, const Resource* resource, Sampling sampling) {
    static unsigned long long last;
    objects[*handle = ++last] = {arrays.at(resource->array), sampling, resource->array->data};
    live_objects++;
    return 0;
}

EXPORT int cuSurfObjectCreate(unsigned long long* handle, const Resource* r) {
    ENTER_CONTEXT;
    return r->array->flags & Array::SURFACE ? create(handle, r, {}) : 1;
}
EXPORT int cuTexObjectCreate(unsigned long long* handle, const Resource* r, const Sampling* s, void*) { ENTER_CONTEXT; return create(handle, r, *s); }
EXPORT int cuSurfObjectDestroy(unsigned long long handle) { ENTER_CONTEXT; live_objects -= objects.erase(handle); return 0; }
EXPORT int cuTexObjectDestroy(unsigned long long handle) { ENTER_CONTEXT; live_objects -= objects.erase(handle); return 0; }

static const Object& find_object(unsigned long long handle) {
    auto entry = objects.find(handle);
    if (entry == objects.end()) misuse("a kernel used a surface or texture object that was destroyed");
    if (entry->second.storage != entry->second.array->data) misuse("a kernel used a surface or texture object of an earlier mapping");
    return entry->second;
}

char* surface_at(unsigned long long surface, bool is_volume, int x_bytes, int y, int z) {
    const Array& array = *find_object(surface).array;
    if (is_volume != (array.depth > 0)) abort();
    return array.at(x_bytes, y, z);
}

// -1 is the border.
static int address(int index, int size, unsigned mode) {
    if (mode == 0) return (index % size + size) % size;
    if (mode == 1) return std::clamp(index, 0, size - 1);
    if (mode == 3) return index < 0 || index >= size ? -1 : index;
    index = address(index, 2 * size, 0);
    return index < size ? index : 2 * size - 1 - index;
}

// Only four channels of bytes or floats.
float4 sample_texture(unsigned long long texture, float x, float y) {
    auto& [array, sampling, storage] = find_object(texture);
    if (sampling.flags & 2) x *= array->width, y *= array->height;
    if (sampling.filter) x -= 0.5f, y -= 0.5f;
    float left = floorf(x), low = floorf(y), sum[4] = {};
    float across = sampling.filter ? x - left : 0, up = sampling.filter ? y - low : 0;
    for (int corner = 0; corner < 4; corner++) {
        int column = address(left + corner % 2, array->width, sampling.address[0]);
        int row = address(low + corner / 2, array->height, sampling.address[1]);
        if (column < 0 || row < 0) continue;
        char* pixel = array->at(column * array->pixel_bytes, row, 0);
        float weight = (corner % 2 ? across : 1 - across) * (corner / 2 ? up : 1 - up);
        for (int c = 0; c < 4; c++) sum[c] += weight * (array->format == 1 ? (unsigned char)pixel[c] / 255.0f : ((float*)pixel)[c]);
    }
    return {sum[0], sum[1], sum[2], sum[3]};
}
