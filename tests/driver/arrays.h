// Arrays, for the parts that make, copy, map or sample them.
#pragma once
#include <algorithm>

#include "driver.h"

// CUDA_ARRAY3D_DESCRIPTOR. Layers and faces count as depth.
struct Descriptor {
    enum Flags : unsigned { LAYERED = 1, SURFACE = 2, CUBE_MAP = 4, GATHER = 8, DEFERRED = 0x80 };
    size_t width, height, depth;
    unsigned format, channels, flags;

    Shape shape() const {
        if (flags & CUBE_MAP) return flags & LAYERED ? Shape::LAYERED_CUBE_MAP : Shape::CUBE_MAP;
        return flags & LAYERED ? Shape::LAYERED : depth ? Shape::VOLUME : Shape::FLAT;
    }
    size_t slices() const { return std::max<size_t>(depth, 1); }
    size_t pixel_bytes() const { return channels * (format >= 0x10 ? format / 8 : 1 << (format >= 8 ? format - 8 : format - 1)); }
    size_t bytes() const { return width * height * slices() * pixel_bytes(); }
};

// Its pixels are tight rows, slice after slice.
struct Array : Descriptor {
    // Null if its mapping is deferred.
    char* data;
    // Set if cuArrayDestroy is the way to free it.
    bool stands_alone = false;

    char* at(size_t x_bytes, size_t y, size_t z) const {
        if (x_bytes >= width * pixel_bytes() || y >= height || z >= slices()) misuse("an access lies outside its array");
        return data + (z * height + y) * width * pixel_bytes() + x_bytes;
    }
};

struct MipmappedArray {
    std::vector<Array*> levels;
    enum Storage { OWN, EXTERNAL, GRAPHICS } storage;
};

// Arrays of both kinds are never freed, so that no handle is seen twice.
Array* new_array(const Descriptor& descriptor, char* data);
MipmappedArray* new_mipmapped_array(MipmappedArray::Storage storage);
void retire_array(Array* array);
