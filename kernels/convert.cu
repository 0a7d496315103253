// Conversions to and from RGBA. A thread takes four pixels of a row (of two rows, for video), so
// that memory moves in wide words wherever it is aligned.
#include "common.cuh"

struct Job {
    u64 rgba;  // tight rows, or a surface object
    u8* planes[3];
    u64 pitch;
    u32 width, height;
    u32 is_surface, is_wide, flip;
    float matrix[3][4];
};

// N samples, held as the words that move them. Indices are constants after unrolling, so these
// live in registers.
template <class T, int N> struct Pack {
    static const int BYTES = sizeof(T) * N, WORDS = BYTES / 4, PER_WORD = 4 / sizeof(T), BITS = 8 * sizeof(T);
    static const int ALIGNMENT = BYTES % 16 == 0 ? 16 : BYTES % 8 == 0 ? 8 : 4;
    struct alignas(ALIGNMENT) Words { u32 at[WORDS]; } words = {};

    __device__ u32 get(int i) const { return (T)(words.at[i / PER_WORD] >> (i % PER_WORD * BITS)); }
    __device__ void put(int i, u32 sample) { words.at[i / PER_WORD] |= sample << (i % PER_WORD * BITS); }

    __device__ void load(const u8* source, int count) {
        if (count >= N && (u64)source % ALIGNMENT == 0) {
            words = *(const Words*)source;
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) if (i < count) put(i, ((const T*)source)[i]);
        }
    }

    __device__ void store(u8* target, int count) const {
        if (count >= N && (u64)target % ALIGNMENT == 0) {
            *(Words*)target = words;
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) if (i < count) ((T*)target)[i] = get(i);
        }
    }
};

template <class C> using Pixels = Pack<C, 16>;

// The thread's place: `count` pixels from `x` on, in row `y` of the side that is not RGBA.
struct Place { u32 x, y; int count; };

template <class C> INLINE u32 opaque() { return (C)~0u; }

INLINE u32 rgba_row(const Job& job, u32 y) { return job.flip ? job.height - 1 - y : y; }

template <class C> INLINE u8* rgba_address(const Job& job, Place at) {
    return (u8*)job.rgba + ((u64)rgba_row(job, at.y) * job.width + at.x) * 4 * sizeof(C);
}

template <class C> INLINE Pixels<C> read_rgba(const Job& job, Place at) {
    Pixels<C> pixels;
    if (!job.is_surface) {
        pixels.load(rgba_address<C>(job, at), 4 * at.count);
        return pixels;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i >= at.count) continue;
        int x_bytes = (at.x + i) * 4 * sizeof(C), y = rgba_row(job, at.y);
        u32* words = pixels.words.at + i * sizeof(C);
        if (sizeof(C) == 1) {
            u32 pixel;
            surf2Dread(&pixel, job.rgba, x_bytes, y);
            words[0] = pixel;
        } else {
            uint2 pixel;
            surf2Dread(&pixel, job.rgba, x_bytes, y);
            words[0] = pixel.x, words[1] = pixel.y;
        }
    }
    return pixels;
}

template <class C> INLINE void write_rgba(const Job& job, Place at, const Pixels<C>& pixels) {
    if (!job.is_surface) return pixels.store(rgba_address<C>(job, at), 4 * at.count);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i >= at.count) continue;
        int x_bytes = (at.x + i) * 4 * sizeof(C), y = rgba_row(job, at.y);
        const u32* words = pixels.words.at + i * sizeof(C);
        if (sizeof(C) == 1) surf2Dwrite(words[0], job.rgba, x_bytes, y);
        else surf2Dwrite(make_uint2(words[0], words[1]), job.rgba, x_bytes, y);
    }
}

INLINE u8* sample_address(const Job& job, int plane, u32 y, u32 x_bytes) {
    return job.planes[plane] + y * job.pitch + x_bytes;
}

// A float of 2^23 holds a small integer in its low bits. Going through it is several times faster
// than the GPU's conversion instructions, which would otherwise bound the video kernels.
INLINE float to_float(u32 code) { return __uint_as_float(code | 0x4b000000u) - 8388608.0f; }
INLINE u32 to_code(float value, u32 top) {
    return __float_as_uint(fminf(fmaxf(value, 0.0f), top) + 8388608.0f) & 0xffffu;
}

INLINE float apply(const float* row, float a, float b, float c) {
    return row[0] * a + (row[1] * b + (row[2] * c + row[3]));
}

// Packed bytes: RGB has 3 channels, BGRA 4.
template <int CHANNELS> struct Packed {
    static const int ROWS = 1;
    INLINE int channel(int c) { return CHANNELS == 4 && c < 3 ? 2 - c : c; }

    template <class C> INLINE void decode(const Job& job, Place at) {
        Pack<u8, 4 * CHANNELS> bytes;
        bytes.load(sample_address(job, 0, at.y, at.x * CHANNELS), at.count * CHANNELS);
        Pixels<C> pixels;
#pragma unroll
        for (int i = 0; i < 16; i++) {
            u32 value = i % 4 < CHANNELS ? bytes.get(i / 4 * CHANNELS + channel(i % 4)) : 255;
            pixels.put(i, sizeof(C) == 1 ? value : value * 257);
        }
        write_rgba<C>(job, at, pixels);
    }

    template <class C> INLINE void encode(const Job& job, Place at) {
        Pixels<C> pixels = read_rgba<C>(job, at);
        Pack<u8, 4 * CHANNELS> bytes;
#pragma unroll
        for (int i = 0; i < 4 * CHANNELS; i++) {
            u32 value = pixels.get(i / CHANNELS * 4 + channel(i % CHANNELS));
            bytes.put(i, sizeof(C) == 1 ? value : (value + 128) / 257);
        }
        bytes.store(sample_address(job, 0, at.y, at.x * CHANNELS), at.count * CHANNELS);
    }
};

struct Planar {
    static const int ROWS = 1;

    template <class C> INLINE void decode(const Job& job, Place at) {
        Pack<u32, 4> planes[3];
#pragma unroll
        for (int c = 0; c < 3; c++) planes[c].load(sample_address(job, c, at.y, at.x * 4), at.count);
        Pixels<C> pixels;
#pragma unroll
        for (int i = 0; i < 4; i++) {
#pragma unroll
            for (int c = 0; c < 3; c++) {
                float value = __uint_as_float(planes[c].get(i)) * job.matrix[c][c] + job.matrix[c][3];
                pixels.put(4 * i + c, to_code(value, opaque<C>()));
            }
            pixels.put(4 * i + 3, opaque<C>());
        }
        write_rgba<C>(job, at, pixels);
    }

    template <class C> INLINE void encode(const Job& job, Place at) {
        Pixels<C> pixels = read_rgba<C>(job, at);
#pragma unroll
        for (int c = 0; c < 3; c++) {
            Pack<u32, 4> plane;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                plane.put(i, __float_as_uint(to_float(pixels.get(4 * i + c)) * job.matrix[c][c] + job.matrix[c][3]));
            }
            plane.store(sample_address(job, c, at.y, at.x * 4), at.count);
        }
    }
};

// 4:2:0 with interleaved chroma. A sample is an S whose low SHIFT bits are unused. Chroma is the
// mean of its 2x2 pixels, and is repeated over them on the way back.
template <class S, int SHIFT> struct Video {
    static const int ROWS = 2;
    static const u32 TOP = (S)~0u >> SHIFT;

    INLINE u8* luma_address(const Job& job, Place at, int row) { return sample_address(job, 0, at.y + row, at.x * sizeof(S)); }
    INLINE u8* chroma_address(const Job& job, Place at) { return sample_address(job, 1, at.y / 2, at.x * sizeof(S)); }

    template <class C> INLINE void decode(const Job& job, Place at) {
        bool two_rows = at.y + 1 < job.height;
        Pack<S, 4> chroma, luma[2];
        chroma.load(chroma_address(job, at), (at.count + 1) & ~1);
        luma[0].load(luma_address(job, at, 0), at.count);
        if (two_rows) luma[1].load(luma_address(job, at, 1), at.count);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            Pixels<C> pixels;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                float y = to_float(luma[row].get(i) >> SHIFT);
                float cb = to_float(chroma.get(i & 2) >> SHIFT), cr = to_float(chroma.get(i | 1) >> SHIFT);
#pragma unroll
                for (int c = 0; c < 3; c++) pixels.put(4 * i + c, to_code(apply(job.matrix[c], y, cb, cr), opaque<C>()));
                pixels.put(4 * i + 3, opaque<C>());
            }
            if (row == 0 || two_rows) write_rgba<C>(job, Place{at.x, at.y + row, at.count}, pixels);
        }
    }

    template <class C> INLINE void encode(const Job& job, Place at) {
        bool two_rows = at.y + 1 < job.height;
        // At an odd edge the last row or column counts twice.
        Pixels<C> rows[2] = {read_rgba<C>(job, at), read_rgba<C>(job, Place{at.x, at.y + two_rows, at.count})};
        float sums[2][3] = {};
#pragma unroll
        for (int row = 0; row < 2; row++) {
            Pack<S, 4> luma;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                float rgb[3], weight = i >= at.count ? 0.0f : i % 2 == 0 && i + 1 == at.count ? 0.5f : 0.25f;
#pragma unroll
                for (int c = 0; c < 3; c++) rgb[c] = to_float(rows[row].get(4 * i + c)), sums[i / 2][c] += weight * rgb[c];
                luma.put(i, to_code(apply(job.matrix[0], rgb[0], rgb[1], rgb[2]), TOP) << SHIFT);
            }
            if (row == 0 || two_rows) luma.store(luma_address(job, at, row), at.count);
        }
        Pack<S, 4> chroma;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float* mean = sums[i / 2];
            chroma.put(i, to_code(apply(job.matrix[1 + i % 2], mean[0], mean[1], mean[2]), TOP) << SHIFT);
        }
        chroma.store(chroma_address(job, at), (at.count + 1) & ~1);
    }
};

template <class Encoding, bool TO_RGBA> INLINE void convert(const Job& job) {
    Place at = {4 * thread_x(), Encoding::ROWS * thread_y(), 0};
    if (at.x >= job.width || at.y >= job.height) return;
    at.count = job.width - at.x < 4 ? job.width - at.x : 4;
    if (TO_RGBA) job.is_wide ? Encoding::template decode<u16>(job, at) : Encoding::template decode<u8>(job, at);
    else job.is_wide ? Encoding::template encode<u16>(job, at) : Encoding::template encode<u8>(job, at);
}

KERNEL rgb_to_rgba(Job job) { convert<Packed<3>, true>(job); }
KERNEL rgba_to_rgb(Job job) { convert<Packed<3>, false>(job); }
KERNEL bgra_to_rgba(Job job) { convert<Packed<4>, true>(job); }
KERNEL rgba_to_bgra(Job job) { convert<Packed<4>, false>(job); }
KERNEL planar_to_rgba(Job job) { convert<Planar, true>(job); }
KERNEL rgba_to_planar(Job job) { convert<Planar, false>(job); }
KERNEL nv12_to_rgba(Job job) { convert<Video<u8, 0>, true>(job); }
KERNEL rgba_to_nv12(Job job) { convert<Video<u8, 0>, false>(job); }
KERNEL p010_to_rgba(Job job) { convert<Video<u16, 6>, true>(job); }
KERNEL rgba_to_p010(Job job) { convert<Video<u16, 6>, false>(job); }
