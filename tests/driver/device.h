// Enough of CUDA C++ to compile kernels/*.cu for the host. Threads run one after another.
#pragma once
#include <math.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline

struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct uchar4 { unsigned char x, y, z, w; };
struct float4 { float x, y, z, w; };
struct Index { unsigned x, y, z; };
// Guarded by the driver's lock.
extern Index threadIdx, blockIdx, blockDim, gridDim;

inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uchar4 make_uchar4(unsigned char x, unsigned char y, unsigned char z, unsigned char w) { return {x, y, z, w}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
inline unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __expf expf
#define rsqrtf(value) (1 / sqrtf(value))
template <class T> T atomicAdd(T* target, T value) { return std::exchange(*target, *target + value); }

struct Array {
    enum Flags : unsigned { LAYERED = 1, SURFACE = 2, CUBE_MAP = 4, GATHER = 8, DEFERRED = 0x80 };
    size_t width, height, depth;
    unsigned format, channels, pixel_bytes;
    char* data;
    unsigned flags = 0;
    size_t bytes() const { return width * height * (depth ? depth : 1) * pixel_bytes; }
    char* at(size_t x_bytes, size_t y, size_t z) const {
        if (x_bytes >= width * pixel_bytes || y >= height || z >= (depth ? depth : 1)) abort();
        return data + (z * height + y) * width * pixel_bytes + x_bytes;
    }
};

// These abort if the object was destroyed, or its array is of another kind.
char* surface_at(unsigned long long surface, bool is_volume, int x_bytes, int y, int z);
float4 sample_texture(unsigned long long texture, float x, float y);

template <class T> void surf2Dwrite(T value, unsigned long long s, int x, int y) { memcpy(surface_at(s, false, x, y, 0), &value, sizeof value); }
template <class T> void surf3Dwrite(T value, unsigned long long s, int x, int y, int z) { memcpy(surface_at(s, true, x, y, z), &value, sizeof value); }
template <class T> void surf2Dread(T* value, unsigned long long s, int x, int y) { memcpy(value, surface_at(s, false, x, y, 0), sizeof *value); }
template <class T> void surf3Dread(T* value, unsigned long long s, int x, int y, int z) { memcpy(value, surface_at(s, true, x, y, z), sizeof *value); }
template <class T> T tex2D(unsigned long long texture, float x, float y) { return sample_texture(texture, x, y); }

// Copies a launch's arguments, and returns one thread's work.
using Kernel = std::function<std::function<void()>(void**)>;
bool list_kernel(const char* name, Kernel kernel);

template <class... A, size_t... I> Kernel wrap_kernel(void (*kernel)(A...), std::index_sequence<I...>) {
    return [kernel](void** arguments) {
        return [kernel, values = std::make_tuple(*(A*)arguments[I]...)] { std::apply(kernel, values); };
    };
}
template <class... A> Kernel wrap_kernel(void (*kernel)(A...)) { return wrap_kernel(kernel, std::index_sequence_for<A...>()); }

#define LIST_KERNEL(name) static bool listed_##name = list_kernel(#name, wrap_kernel(name));
