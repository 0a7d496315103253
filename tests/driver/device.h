// Enough of CUDA C++ to compile kernels/*.cu, and users' kernels, for the host. Threads run one after another.
#pragma once
#include <math.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

// For what a library of users' kernels takes from the driver.
#define FOR_KERNELS __attribute__((visibility("default")))

#define __global__
#define __host__
#define __launch_bounds__(...)
#define __device__
#define __constant__
#define __forceinline__ inline

#define VECTORS(name, T) \
    struct name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char)
VECTORS(ushort, unsigned short)
VECTORS(uint, unsigned)
VECTORS(int, int)
VECTORS(float, float)
#undef VECTORS

using cudaSurfaceObject_t = unsigned long long;
using cudaTextureObject_t = unsigned long long;

struct Index { unsigned x, y, z; };
// Guarded by the driver's lock.
extern FOR_KERNELS Index threadIdx, blockIdx, blockDim, gridDim;

inline float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
inline unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
inline unsigned __float2uint_rn(float value) { return value > 0 ? fmin(rint(value), 4294967295.0) : 0; }
inline int __float2int_rn(float value) { return value == value ? fmax(fmin(rint(value), 2147483647.0), -2147483648.0) : 0; }
inline double __longlong_as_double(long long bits) { double value; memcpy(&value, &bits, 8); return value; }
inline long long __double_as_longlong(double value) { long long bits; memcpy(&bits, &value, 8); return bits; }
// From a double, NaN gives the top bit alone, as on the GPU.
inline int __double2int_rn(double value) { return value == value ? fmax(fmin(rint(value), 2147483647.0), -2147483648.0) : -2147483648.0; }
inline long long __double2ll_rn(double value) { return value >= 0x1p63 ? ~0ull >> 1 : (long long)fmax(rint(value), -0x1p63); }
inline unsigned long long __double2ull_rn(double value) {
    if (value != value) return 1ull << 63;
    return value >= 0x1p64 ? ~0ull : (unsigned long long)fmax(rint(value), 0.0);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}
inline float __saturatef(float value) { return fminf(fmaxf(value, 0), 1); }
// On the GPU, each of these two is one instruction.
inline float half_to_float(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}
inline unsigned short float_to_half(float value) {
    if (value != value) return 0x7fff;
    float size = fminf(fabsf(value), 65536);
    int exponent = ilogbf(fmaxf(size, 0x1p-14f));
    return (signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent));
}
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __expf expf
#define rsqrtf(value) (1 / sqrtf(value))
template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }
template <class T> T atomicAdd(T* target, T value) { return std::exchange(*target, *target + value); }

// The kind of array that an access is written for. On any other kind it aborts.
enum class Shape { FLAT, VOLUME, LAYERED, CUBE_MAP, LAYERED_CUBE_MAP };

FOR_KERNELS char* surface_at(unsigned long long surface, Shape shape, size_t bytes, int x_bytes, int y, int z);

#define SURFACE_CALLS(name, shape, z, ...) \
    template <class T> void name##write(T value, unsigned long long s, __VA_ARGS__) { memcpy(surface_at(s, shape, sizeof(T), x, y, z), &value, sizeof(T)); } \
    template <class T> void name##read(T* value, unsigned long long s, __VA_ARGS__) { memcpy(value, surface_at(s, shape, sizeof(T), x, y, z), sizeof(T)); } \
    template <class T> T name##read(unsigned long long s, __VA_ARGS__) { return *(T*)surface_at(s, shape, sizeof(T), x, y, z); }
SURFACE_CALLS(surf2D, Shape::FLAT, 0, int x, int y)
SURFACE_CALLS(surf3D, Shape::VOLUME, z, int x, int y, int z)
SURFACE_CALLS(surf2DLayered, Shape::LAYERED, layer, int x, int y, int layer)
SURFACE_CALLS(surfCubemap, Shape::CUBE_MAP, face, int x, int y, int face)
SURFACE_CALLS(surfCubemapLayered, Shape::LAYERED_CUBE_MAP, face, int x, int y, int face)
#undef SURFACE_CALLS

struct Lookup { Shape shape; float x, y, z; int layer; float level; };
using Texel = std::array<double, 4>;
FOR_KERNELS Texel sample_texture(unsigned long long texture, Lookup lookup, bool wants_floats);

template <class T, class = void> struct Channel { using Type = T; };
template <class T> struct Channel<T, std::void_t<decltype(T::x)>> { using Type = decltype(T::x); };

template <class T> T sample_as(unsigned long long texture, Lookup lookup) {
    using C = typename Channel<T>::Type;
    Texel texel = sample_texture(texture, lookup, std::is_floating_point_v<C>);
    T result;
    for (size_t c = 0; c < sizeof(T) / sizeof(C); c++) ((C*)&result)[c] = texel[c];
    return result;
}

#define TEXTURE_CALLS(name, shape, z, layer, ...) \
    template <class T> T name(unsigned long long t, __VA_ARGS__) { return sample_as<T>(t, {shape, x, y, z, layer, 0}); } \
    template <class T> T name##Lod(unsigned long long t, __VA_ARGS__, float level) { return sample_as<T>(t, {shape, x, y, z, layer, level}); }
TEXTURE_CALLS(tex2D, Shape::FLAT, 0, 0, float x, float y)
TEXTURE_CALLS(tex3D, Shape::VOLUME, z, 0, float x, float y, float z)
TEXTURE_CALLS(tex2DLayered, Shape::LAYERED, 0, layer, float x, float y, int layer)
TEXTURE_CALLS(texCubemap, Shape::CUBE_MAP, z, 0, float x, float y, float z)
TEXTURE_CALLS(texCubemapLayered, Shape::LAYERED_CUBE_MAP, z, layer, float x, float y, float z, int layer)
#undef TEXTURE_CALLS

struct Kernel {
    size_t parameters;
    // Copies a launch's arguments, and returns one thread's work.
    std::function<std::function<void()>(void**)> bind;
};
bool list_kernel(const char* name, Kernel kernel);
FOR_KERNELS bool list_user_kernel(const char* name, Kernel kernel);

template <class... A, size_t... I> Kernel wrap_kernel(void (*kernel)(A...), std::index_sequence<I...>) {
    return {sizeof...(A), [kernel](void** arguments) {
        return [kernel, values = std::make_tuple(*(A*)arguments[I]...)] { std::apply(kernel, values); };
    }};
}
template <class... A> Kernel wrap_kernel(void (*kernel)(A...)) { return wrap_kernel(kernel, std::index_sequence_for<A...>()); }

#define LIST_KERNEL(name) static bool listed_##name = list_kernel(#name, wrap_kernel(name));
#define LIST_USER_KERNEL(name) static bool listed_##name = list_user_kernel(#name, wrap_kernel(name));
