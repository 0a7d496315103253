// Copies that turn a picture over, or whose rows the driver's copy cannot address.
#include "common.cuh"

enum Kind : u32 { FLAT, VOLUME, LAYERED, CUBE_MAP };

struct CopyJob {
    u64 surface;
    u8* linear;
    u64 pitch;
    u32 origin[3], extent[3];
    u32 pixel_bytes;
    Kind kind;
    u32 to_surface, flip;
};

// Any pitch is allowed, so a pixel need not be aligned.
template <class T> INLINE void move(void* target, const void* source, bool aligned) {
    if (aligned) {
        *(T*)target = *(const T*)source;
    } else {
        for (u32 i = 0; i < sizeof(T); i++) ((u8*)target)[i] = ((const u8*)source)[i];
    }
}

template <class T> INLINE void copy_pixel(const CopyJob& job, u8* linear, int x, int y, int z) {
    bool aligned = (u64)linear % sizeof(T) == 0;
    int x_bytes = x * sizeof(T);
    T pixel;
    if (job.to_surface) {
        move<T>(&pixel, linear, aligned);
        if (job.kind == VOLUME) surf3Dwrite(pixel, job.surface, x_bytes, y, z);
        else if (job.kind == LAYERED) surf2DLayeredwrite(pixel, job.surface, x_bytes, y, z);
        else if (job.kind == CUBE_MAP) surfCubemapwrite(pixel, job.surface, x_bytes, y, z);
        else surf2Dwrite(pixel, job.surface, x_bytes, y);
    } else {
        if (job.kind == VOLUME) surf3Dread(&pixel, job.surface, x_bytes, y, z);
        else if (job.kind == LAYERED) surf2DLayeredread(&pixel, job.surface, x_bytes, y, z);
        else if (job.kind == CUBE_MAP) surfCubemapread(&pixel, job.surface, x_bytes, y, z);
        else surf2Dread(&pixel, job.surface, x_bytes, y);
        move<T>(linear, &pixel, aligned);
    }
}

KERNEL copy_rows(CopyJob job) {
    u32 x = thread_x(), y = thread_y(), z = thread_z(), height = job.extent[1];
    if (x >= job.extent[0] || y >= height) return;
    u64 row = (u64)z * height + (job.flip ? height - 1 - y : y);
    u8* linear = job.linear + row * job.pitch + (u64)x * job.pixel_bytes;
    x += job.origin[0], y += job.origin[1], z += job.origin[2];
    switch (job.pixel_bytes) {
        case 1: return copy_pixel<u8>(job, linear, x, y, z);
        case 2: return copy_pixel<u16>(job, linear, x, y, z);
        case 4: return copy_pixel<u32>(job, linear, x, y, z);
        case 8: return copy_pixel<uint2>(job, linear, x, y, z);
        case 16: return copy_pixel<uint4>(job, linear, x, y, z);
    }
}
