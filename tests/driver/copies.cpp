// Copies of boxes between arrays and linear memory.
#include "arrays.h"

struct Extent { size_t width_bytes, height, depth; };

struct Side {
    enum Type : unsigned { HOST = 1, DEVICE, ARRAY, UNIFIED };
    size_t x, y, z, level;
    Type type;
    char *host, *device;
    Array* array;
    size_t reserved, pitch, height;

    char* row(size_t dy, size_t dz) const {
        return type == ARRAY ? array->at(x, y + dy, z + dz) : (type == HOST ? host : device) + ((z + dz) * height + y + dy) * pitch + x;
    }

    bool array_holds(Extent box) const {
        auto fits = [](size_t start, size_t length, size_t size) { return length <= size && start <= size - length; };
        return array && array->data && x % array->pixel_bytes() == 0 && box.width_bytes % array->pixel_bytes() == 0 &&
               fits(x, box.width_bytes, array->width * array->pixel_bytes()) && fits(y, box.height, array->height) &&
               fits(z, box.depth, array->slices());
    }

    bool memory_holds(Extent box) const {
        // The pitch and the height may be left out only where they do not matter.
        bool has_slices = z + box.depth > 1, has_rows = has_slices || y + box.height > 1;
        if ((pitch || has_rows) && pitch < x + box.width_bytes) return false;
        if ((height || has_slices) && height < y + box.height) return false;
        char *first = row(0, 0), *end = row(box.height - 1, box.depth - 1) + box.width_bytes;
        if (type == HOST) return host && (is_pinned(first) ? is_device_memory(first, end - first) : !is_device_memory(first, 1));
        return is_device_memory(first, end - first) || (type == UNIFIED && device && !is_device_memory(first, 1));
    }

    bool holds(Extent box) const { return type >= HOST && type <= UNIFIED && !level && !reserved && (type == ARRAY ? array_holds(box) : memory_holds(box)); }
};

struct Copy { Side source, target; Extent box; };

EXPORT int cuMemcpy3DAsync_v2(const Copy* copy, Stream* stream) {
    ENTER_CONTEXT;
    auto& [source, target, box] = *copy;
    if (!box.width_bytes || !box.height || !box.depth) return 0;
    if (!source.holds(box) || !target.holds(box)) return 1;
    if (source.type == Side::ARRAY && target.type == Side::ARRAY && source.array->pixel_bytes() != target.array->pixel_bytes()) return 1;
    return enqueue(stream, [c = *copy] {
        for (size_t z = 0; z < c.box.depth; z++)
            for (size_t y = 0; y < c.box.height; y++) memcpy(c.target.row(y, z), c.source.row(y, z), c.box.width_bytes);
    });
}
