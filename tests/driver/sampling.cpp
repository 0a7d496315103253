// Surface and texture objects, and what kernels read through them.
#include "arrays.h"

struct Resource {
    enum Kind : unsigned { ARRAY, MIPMAPPED_ARRAY } kind;
    union { Array* array; MipmappedArray* mipmapped; };
};

struct Sampling {
    enum Flags : unsigned { AS_INTEGER = 1, NORMALIZED = 2, SRGB = 0x10 };
    enum Mode : unsigned { WRAP, CLAMP, MIRROR, BORDER } address[3];
    unsigned is_linear, flags, anisotropy, blends_levels;
    float level_bias, first_level, last_level, border[4];
};

struct Object { bool is_surface; std::vector<Array*> levels; char* storage; Sampling sampling; };
using Handle = unsigned long long;

static auto& objects = *new std::map<Handle, Object>;

static int create(Handle* handle, bool is_surface, std::vector<Array*> levels, Sampling sampling) {
    static Handle last;
    if (levels.empty() || !levels[0]->data) return 1;
    objects[*handle = ++last] = {is_surface, levels, levels[0]->data, sampling};
    live_objects++;
    return 0;
}

EXPORT int cuSurfObjectCreate(Handle* handle, const Resource* r) {
    ENTER_CONTEXT;
    return r->kind == Resource::ARRAY && r->array->flags & Array::SURFACE ? create(handle, true, {r->array}, {}) : 1;
}

EXPORT int cuTexObjectCreate(Handle* handle, const Resource* r, const Sampling* sampling, void*) {
    ENTER_CONTEXT;
    if (r->kind == Resource::ARRAY) return create(handle, false, {r->array}, *sampling);
    return r->kind == Resource::MIPMAPPED_ARRAY && sampling->flags & Sampling::NORMALIZED ? create(handle, false, r->mipmapped->levels, *sampling) : 1;
}

EXPORT int cuSurfObjectDestroy(Handle handle) { ENTER_CONTEXT; live_objects -= objects.erase(handle); return 0; }
EXPORT int cuTexObjectDestroy(Handle handle) { ENTER_CONTEXT; live_objects -= objects.erase(handle); return 0; }

static const Object& find_object(Handle handle, bool is_surface, Shape shape) {
    auto entry = objects.find(handle);
    if (entry == objects.end()) misuse("a kernel used a surface or texture object that was destroyed");
    const Object& object = entry->second;
    if (object.is_surface != is_surface) misuse("a kernel took a surface object for a texture object, or the reverse");
    if (object.storage != object.levels[0]->data) misuse("a kernel used a surface or texture object of an earlier mapping, or of a destroyed array");
    if (object.levels[0]->shape() != shape) misuse("a kernel's access is for another kind of array");
    return object;
}

char* surface_at(Handle surface, Shape shape, size_t bytes, int x_bytes, int y, int z) {
    const Array& array = *find_object(surface, true, shape).levels[0];
    if (x_bytes % bytes) misuse("a surface access is misaligned");
    array.at(x_bytes + bytes - 1, y, z);
    return array.at(x_bytes, y, z);
}

static double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

// Integers of 8 and 16 bits become fractions, unless the object says otherwise.
static bool gives_floats(const Array& array, const Sampling& sampling) {
    return array.format >= 0x10 || (array.format != 3 && array.format != 0xa && !(sampling.flags & Sampling::AS_INTEGER));
}

static Texel read_texel(const Array& array, const Sampling& sampling, int x, int y, int z) {
    const char* pixel = array.at(x * array.pixel_bytes(), y, z);
    auto integer = [&](double value, double most) { return gives_floats(array, sampling) ? std::max(value / most, -1.0) : value; };
    Texel texel{};
    for (unsigned c = 0; c < array.channels; c++) {
        double& value = texel[c];
        switch (array.format) {
            case 1: value = integer(((uint8_t*)pixel)[c], UINT8_MAX); break;
            case 2: value = integer(((uint16_t*)pixel)[c], UINT16_MAX); break;
            case 3: value = ((uint32_t*)pixel)[c]; break;
            case 8: value = integer(((int8_t*)pixel)[c], INT8_MAX); break;
            case 9: value = integer(((int16_t*)pixel)[c], INT16_MAX); break;
            case 0xa: value = ((int32_t*)pixel)[c]; break;
            case 0x10: value = half_value(((uint16_t*)pixel)[c]); break;
            default: value = ((float*)pixel)[c];
        }
        if (sampling.flags & Sampling::SRGB && array.format == 1 && c < 3) value = value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4);
    }
    return texel;
}

// -1 is the border.
static int address(int index, int size, Sampling::Mode mode) {
    if (mode == Sampling::WRAP) return (index % size + size) % size;
    if (mode == Sampling::CLAMP) return std::clamp(index, 0, size - 1);
    if (mode == Sampling::BORDER) return index < 0 || index >= size ? -1 : index;
    index = address(index, 2 * size, Sampling::WRAP);
    return index < size ? index : 2 * size - 1 - index;
}

static void add(Texel& sum, const Texel& texel, double weight) { for (int c = 0; c < 4; c++) sum[c] += weight * texel[c]; }

static Texel sample_level(const Array& array, const Sampling& sampling, const Lookup& lookup) {
    const float position[] = {lookup.x, lookup.y, lookup.z};
    const size_t size[] = {array.width, array.height, array.depth};
    int axes = lookup.shape == Shape::VOLUME ? 3 : 2;
    bool is_normalized = sampling.flags & Sampling::NORMALIZED;
    Texel sum{};
    for (int corner = 0; corner < 1 << axes; corner++) {
        int index[] = {0, 0, std::clamp<int>(lookup.layer, 0, array.slices() - 1)};
        double weight = 1;
        for (int axis = 0; axis < axes; axis++) {
            float at = position[axis] * (is_normalized ? size[axis] : 1) - (sampling.is_linear ? 0.5f : 0);
            float beyond = sampling.is_linear ? at - floorf(at) : 0;
            bool is_far = corner >> axis & 1;
            // Only normalized coordinates wrap or mirror.
            auto mode = is_normalized || sampling.address[axis] == Sampling::BORDER ? sampling.address[axis] : Sampling::CLAMP;
            index[axis] = address(floorf(at) + is_far, size[axis], mode);
            weight *= is_far ? beyond : 1 - beyond;
        }
        if (weight == 0) continue;
        auto& border = sampling.border;
        bool is_border = *std::min_element(index, index + 3) < 0;
        add(sum, is_border ? Texel{border[0], border[1], border[2], border[3]} : read_texel(array, sampling, index[0], index[1], index[2]), weight);
    }
    return sum;
}

// From a direction to a face, and a place on it from 0 to 1.
static Lookup on_face(Lookup lookup) {
    float x = lookup.x, y = lookup.y, z = lookup.z, most = std::max({fabsf(x), fabsf(y), fabsf(z)});
    int face = most == fabsf(x) ? x < 0 : most == fabsf(y) ? 2 + (y < 0) : 4 + (z < 0);
    const float across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
    return {lookup.shape, (across[face] / most + 1) / 2, (down[face] / most + 1) / 2, 0, lookup.layer * 6 + face, lookup.level};
}

Texel sample_texture(Handle texture, Lookup lookup, bool wants_floats) {
    const Object& object = find_object(texture, false, lookup.shape);
    Sampling sampling = object.sampling;
    if (wants_floats != gives_floats(*object.levels[0], sampling)) misuse("a kernel read a texture of floats as integers, or the reverse");
    if (object.levels[0]->flags & Array::CUBE_MAP) {
        lookup = on_face(lookup);
        sampling.flags |= Sampling::NORMALIZED, sampling.address[0] = sampling.address[1] = Sampling::CLAMP;
    }
    // A descriptor that leaves the last level at zero reaches only level 0.
    float level = std::min(std::max(lookup.level + sampling.level_bias, sampling.first_level), sampling.last_level);
    level = std::clamp<float>(sampling.blends_levels ? level : floorf(level + 0.5f), 0, object.levels.size() - 1);
    float beyond = level - floorf(level);
    Texel sum{};
    add(sum, sample_level(*object.levels[level], sampling, lookup), 1 - beyond);
    if (beyond > 0) add(sum, sample_level(*object.levels[level + 1], sampling, lookup), beyond);
    return sum;
}
