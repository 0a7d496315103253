// Conversions between video and RGBA. A thread takes four pixels of two rows, so that memory moves
// in wide words wherever it is aligned.
#include "common.cuh"

struct VideoJob {
    u64 rgba;  // tight rows, or a surface object
    u8* planes[3];
    u64 pitches[2];  // luma, chroma
    // In I420's chroma, the bytes from an even row to the next even one, and in each plane to the odd one.
    u64 pair_pitch, odd_row[2];
    u32 width, height;
    u32 is_surface, channel_bytes, flip, is_planar, is_left_sited;
    u32 is_aligned;  // every thread has four pixels, and each run of them is aligned
    float matrix[3][4];  // from one side's codes to the other's values, from 0 to 1
    Number number;  // of an RGBA channel
};

// A float of 2^23 holds a small integer in its low bits. Going through it is several times faster
// than the GPU's conversion instructions, which would otherwise bound the video kernels.
INLINE float to_float(u32 code) { return __uint_as_float(code | 0x4b000000u) - 8388608.0f; }

// N samples, held as the words that move them. Indices are constants after unrolling, so these
// live in registers.
template <class T, int N> struct Pack {
    static const int BYTES = sizeof(T) * N, WORDS = BYTES / 4, PER_WORD = 4 / sizeof(T), BITS = 8 * sizeof(T);
    static const int ALIGNMENT = BYTES % 16 == 0 ? 16 : BYTES % 8 == 0 ? 8 : 4;
    struct alignas(ALIGNMENT) Words { u32 at[WORDS]; } words = {};

    __device__ u32 get(int i) const { return (T)(words.at[i / PER_WORD] >> (i % PER_WORD * BITS)); }

    // Takes the low bits of `sample`, in one instruction. Each digit of the selector names a byte.
    __device__ void put(int i, u32 sample) {
        const u32 digits = (1 << BITS / 2) - 1, shift = i % PER_WORD * BITS / 2;
        u32& word = words.at[i / PER_WORD];
        word = __byte_perm(word, sample, (0x3210 & ~(digits << shift)) | (0x7654 & digits) << shift);
    }

    // A sample whose low `shift` bits are unused, as a float. One instruction puts a byte into 2^23.
    __device__ float code(int i, int shift = 0) const {
        if (sizeof(T) > 1) return to_float(get(i) >> shift);
        return __uint_as_float(__byte_perm(words.at[i / 4], 0x4b000000u, 0x7650 + i % 4)) - 8388608.0f;
    }

    __device__ void load(const VideoJob& job, const u8* source, int count) {
        if (job.is_aligned || (count >= N && (u64)source % ALIGNMENT == 0)) {
            words = *(const Words*)source;
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) if (i < count) put(i, ((const T*)source)[i]);
        }
    }

    __device__ void store(const VideoJob& job, u8* target, int count) const {
        if (job.is_aligned || (count >= N && (u64)target % ALIGNMENT == 0)) {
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

INLINE u32 rgba_row(const VideoJob& job, u32 y) { return job.flip ? job.height - 1 - y : y; }

template <class C> INLINE u8* rgba_address(const VideoJob& job, Place at) {
    return (u8*)job.rgba + ((u64)rgba_row(job, at.y) * job.width + at.x) * 4 * sizeof(C);
}

// Moves the piece of N words that starts at word `first` of the pixels.
template <bool STORE, int N, class C> INLINE void move_piece(const VideoJob& job, Place at, int first, Pixels<C>& pixels) {
    int x_bytes = 4 * (at.x * sizeof(C) + first), y = rgba_row(job, at.y);
    u32* words = pixels.words.at + first;
    if constexpr (N == 1) {
        u32 piece = words[0];
        STORE ? surf2Dwrite(piece, job.rgba, x_bytes, y) : surf2Dread(&piece, job.rgba, x_bytes, y);
        words[0] = piece;
    } else if constexpr (N == 2) {
        uint2 piece = {words[0], words[1]};
        STORE ? surf2Dwrite(piece, job.rgba, x_bytes, y) : surf2Dread(&piece, job.rgba, x_bytes, y);
        words[0] = piece.x, words[1] = piece.y;
    } else {
        uint4 piece = {words[0], words[1], words[2], words[3]};
        STORE ? surf2Dwrite(piece, job.rgba, x_bytes, y) : surf2Dread(&piece, job.rgba, x_bytes, y);
        words[0] = piece.x, words[1] = piece.y, words[2] = piece.z, words[3] = piece.w;
    }
}

// A surface is addressed in bytes, so one access can span four pixels of RGBA8.
template <bool STORE, class C> INLINE void move_on_surface(const VideoJob& job, Place at, Pixels<C>& pixels) {
    if (sizeof(C) == 1 && job.is_aligned) return move_piece<STORE, 4>(job, at, 0, pixels);
#pragma unroll
    for (int i = 0; i < 4; i++) if (i < at.count) move_piece<STORE, sizeof(C)>(job, at, i * sizeof(C), pixels);
}

template <class C> INLINE Pixels<C> read_rgba(const VideoJob& job, Place at) {
    Pixels<C> pixels;
    if (job.is_surface) move_on_surface<false>(job, at, pixels);
    else pixels.load(job, rgba_address<C>(job, at), 4 * at.count);
    return pixels;
}

// The first of the pixels is the one at (x, y), and the others are 0.
template <class C> INLINE Pixels<C> read_one_pixel(const VideoJob& job, u32 x, u32 y) {
    Pixels<C> pixels;
    Place at = {x, y, 1};
    if (job.is_surface) {
        move_piece<false, sizeof(C)>(job, at, 0, pixels);
    } else if (sizeof(C) == 1 && job.is_aligned) {
        pixels.words.at[0] = *(const u32*)rgba_address<C>(job, at);
    } else {
#pragma unroll
        for (int c = 0; c < 3; c++) pixels.put(c, ((const C*)rgba_address<C>(job, at))[c]);
    }
    return pixels;
}

template <class C> INLINE void write_rgba(const VideoJob& job, Place at, Pixels<C> pixels) {
    if (job.is_surface) move_on_surface<true>(job, at, pixels);
    else pixels.store(job, rgba_address<C>(job, at), 4 * at.count);
}

INLINE u8* sample_address(const VideoJob& job, int plane, u32 y, u32 x_bytes) {
    return job.planes[plane] + y * job.pitches[plane > 0] + x_bytes;
}

// Clamping to 0 to 1, which takes NaN as 0, is free: it is part of the instruction that made the value.
// Only the low 16 bits of the result are the code.
INLINE u32 to_code(float value, u32 top) { return __float_as_uint(__saturatef(value) * top + 8388608.0f); }

template <class C> INLINE bool is_code(const VideoJob& job) { return sizeof(C) == 1 || (sizeof(C) == 2 && job.number == UNSIGNED); }

// A float channel runs from 0 to 1, and is clamped both ways as a code is.
template <class C> INLINE float from_channel(const VideoJob& job, const Pixels<C>& pixels, int i) {
    if (is_code<C>(job)) return pixels.code(i);
    u32 bits = pixels.get(i);
    if (sizeof(C) == 4) return __saturatef(__uint_as_float(bits));
    return __saturatef(job.number == HALF ? half_to_float(bits) : __uint_as_float(bits << 16));
}

template <class C> INLINE u32 to_channel(const VideoJob& job, float value) {
    if (is_code<C>(job)) return to_code(value, (C)~0u);
    u32 bits = __float_as_uint(__saturatef(value));
    if (sizeof(C) == 4) return bits;
    return job.number == HALF ? float_to_half(__saturatef(value)) : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE float apply(const float* row, float a, float b, float c) {
    return row[0] * a + (row[1] * b + (row[2] * c + row[3]));
}

template <class C> INLINE void put_pixel(const VideoJob& job, Pixels<C>& pixels, int i, float y, float cb, float cr) {
    pixels.put(4 * i + 3, is_code<C>(job) ? (C)~0u : to_channel<C>(job, 1.0f));
#pragma unroll
    for (int c = 0; c < 3; c++) pixels.put(4 * i + c, to_channel<C>(job, apply(job.matrix[c], y, cb, cr)));
}

// 4:2:0. A sample is an S whose low SHIFT bits are unused. Centred chroma is the mean of its 2x2
// pixels, and is repeated over them on the way back. Left-sited chroma lies on the even columns: it
// weighs three columns 1:2:1, and on the way back an odd column takes the mean of its two neighbours.
template <class S, int SHIFT> struct Video420 {
    static const u32 TOP = (S)~0u >> SHIFT;

    INLINE u8* luma_address(const VideoJob& job, Place at, int row) { return sample_address(job, 0, at.y + row, at.x * sizeof(S)); }

    // Only 8-bit video has Cb and Cr in planes of their own.
    INLINE bool is_planar(const VideoJob& job) { return sizeof(S) == 1 && job.is_planar; }

    // Sample `i` of Cb, Cr, Cb, Cr and so on, from the thread's first pixel.
    INLINE S* chroma_address(const VideoJob& job, Place at, int i) {
        if (!is_planar(job)) return (S*)sample_address(job, 1, at.y / 2, at.x * sizeof(S)) + i;
        u8* row = job.planes[1 + i % 2] + at.y / 4 * job.pair_pitch + (at.y & 2 ? job.odd_row[i % 2] : 0);
        return (S*)row + at.x / 2 + i / 2;
    }

    INLINE Pack<S, 4> load_chroma(const VideoJob& job, Place at) {
        Pack<S, 4> chroma;
        if (is_planar(job) && job.is_aligned) {
            u32 cb = *(u16*)chroma_address(job, at, 0), cr = *(u16*)chroma_address(job, at, 1);
            chroma.words.at[0] = __byte_perm(cb, cr, 0x5140);
        } else if (is_planar(job)) {
#pragma unroll
            for (int i = 0; i < 4; i++) if ((i & 2) < at.count) chroma.put(i, *chroma_address(job, at, i));
        } else {
            chroma.load(job, (u8*)chroma_address(job, at, 0), (at.count + 1) & ~1);
        }
        return chroma;
    }

    INLINE void store_chroma(const VideoJob& job, Place at, const Pack<S, 4>& chroma) {
        if (!is_planar(job)) return chroma.store(job, (u8*)chroma_address(job, at, 0), (at.count + 1) & ~1);
        if (job.is_aligned) {
            *(u16*)chroma_address(job, at, 0) = __byte_perm(chroma.words.at[0], 0, 0x20);
            *(u16*)chroma_address(job, at, 1) = __byte_perm(chroma.words.at[0], 0, 0x31);
            return;
        }
#pragma unroll
        for (int i = 0; i < 4; i++) if ((i & 2) < at.count) *chroma_address(job, at, i) = chroma.get(i);
    }

    template <class C> INLINE void decode(const VideoJob& job, Place at) {
        bool two_rows = at.y + 1 < job.height;
        Pack<S, 4> chroma = load_chroma(job, at), luma[2];
        // The pair that follows this thread's, or at the right edge its own last one. It is asked for
        // before anything is unpacked, so that the loads overlap.
        u32 next[2] = {};
        if (job.is_left_sited && at.count == 4) {
            int step = at.x + 4 < job.width ? (is_planar(job) ? 1 : 2) : 0;
            next[0] = chroma_address(job, at, 2)[step], next[1] = chroma_address(job, at, 3)[step];
        }
        luma[0].load(job, luma_address(job, at, 0), at.count);
        if (two_rows) luma[1].load(job, luma_address(job, at, 1), at.count);
        float columns[4][2];
#pragma unroll
        for (int i = 0; i < 8; i++) columns[i / 2][i % 2] = chroma.code(i / 4 * 2 + i % 2, SHIFT);
        if (job.is_left_sited) {
#pragma unroll
            for (int c = 0; c < 2; c++) {
                if (at.count > 2) columns[1][c] = 0.5f * (columns[0][c] + columns[2][c]);
                columns[3][c] = 0.5f * (columns[2][c] + to_float(next[c] >> SHIFT));
            }
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            Pixels<C> pixels;
#pragma unroll
            for (int i = 0; i < 4; i++) put_pixel(job, pixels, i, luma[row].code(i, SHIFT), columns[i][0], columns[i][1]);
            if (row == 0 || two_rows) write_rgba<C>(job, Place{at.x, at.y + row, at.count}, pixels);
        }
    }

    template <class C> INLINE void encode(const VideoJob& job, Place at) {
        // At an edge, the row or column that is there counts twice.
        bool two_rows = at.y + 1 < job.height;
        Pixels<C> rows[2] = {read_rgba<C>(job, at), read_rgba<C>(job, Place{at.x, at.y + two_rows, at.count})};
        // Each column's sum over both rows, from the one before this thread's first.
        float sums[5][3] = {};
        if (job.is_left_sited) {
            u32 x = at.x ? at.x - 1 : 0;
            Pixels<C> upper = read_one_pixel<C>(job, x, at.y), lower = read_one_pixel<C>(job, x, at.y + two_rows);
#pragma unroll
            for (int c = 0; c < 3; c++) sums[0][c] = from_channel(job, upper, c) + from_channel(job, lower, c);
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            Pack<S, 4> luma;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                float rgb[3];
#pragma unroll
                for (int c = 0; c < 3; c++) {
                    rgb[c] = from_channel(job, rows[row], 4 * i + c);
                    sums[1 + i][c] = row ? sums[1 + i][c] + rgb[c] : rgb[c];
                }
                luma.put(i, to_code(apply(job.matrix[0], rgb[0], rgb[1], rgb[2]), TOP) << SHIFT);
            }
            if (row == 0 || two_rows) luma.store(job, luma_address(job, at, row), at.count);
        }
        Pack<S, 4> chroma;
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
            float mean[3];
#pragma unroll
            for (int c = 0; c < 3; c++) {
                float even = sums[1 + i][c], odd = i + 1 < at.count ? sums[2 + i][c] : even;
                mean[c] = job.is_left_sited ? 0.125f * (2 * even + (sums[i][c] + odd)) : 0.25f * (even + odd);
            }
#pragma unroll
            for (int c = 0; c < 2; c++) chroma.put(i + c, to_code(apply(job.matrix[1 + c], mean[0], mean[1], mean[2]), TOP) << SHIFT);
        }
        store_chroma(job, at, chroma);
    }
};

// Three planes of bytes, with a sample of each for every pixel.
struct Video444 {
    template <class C> INLINE void decode(const VideoJob& job, Place at) {
        bool two_rows = at.y + 1 < job.height;
        Pack<u8, 4> samples[2][3];
#pragma unroll
        for (int i = 0; i < 6; i++) samples[i / 3][i % 3].load(job, sample_address(job, i % 3, at.y + (i >= 3 && two_rows), at.x), at.count);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const Pack<u8, 4>* planes = samples[row];
            Pixels<C> pixels;
#pragma unroll
            for (int i = 0; i < 4; i++) put_pixel(job, pixels, i, planes[0].code(i), planes[1].code(i), planes[2].code(i));
            if (row == 0 || two_rows) write_rgba<C>(job, Place{at.x, at.y + row, at.count}, pixels);
        }
    }

    template <class C> INLINE void encode(const VideoJob& job, Place at) {
        bool two_rows = at.y + 1 < job.height;
        Pixels<C> rows[2] = {read_rgba<C>(job, at), read_rgba<C>(job, Place{at.x, at.y + two_rows, at.count})};
#pragma unroll
        for (int row = 0; row < 2; row++) {
#pragma unroll
            for (int plane = 0; plane < 3; plane++) {
                Pack<u8, 4> samples;
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    float rgb[3];
#pragma unroll
                    for (int c = 0; c < 3; c++) rgb[c] = from_channel(job, rows[row], 4 * i + c);
                    samples.put(i, to_code(apply(job.matrix[plane], rgb[0], rgb[1], rgb[2]), 255));
                }
                if (row == 0 || two_rows) samples.store(job, sample_address(job, plane, at.y + row, at.x), at.count);
            }
        }
    }
};

using Video8 = Video420<u8, 0>;
using Video10 = Video420<u16, 6>;

template <class Video, bool TO_RGBA, class C> INLINE void convert_as(const VideoJob& job, Place at) {
    TO_RGBA ? Video::template decode<C>(job, at) : Video::template encode<C>(job, at);
}

template <class Video, bool TO_RGBA> INLINE void convert(VideoJob job, bool is_aligned = false) {
    Place at = {4 * thread_x(), 2 * thread_y(), 0};
    if (at.x >= job.width || at.y >= job.height) return;
    job.is_aligned = is_aligned;
    at.count = !is_aligned && job.width - at.x < 4 ? job.width - at.x : 4;
    if (job.channel_bytes == 1) convert_as<Video, TO_RGBA, u8>(job, at);
    else if (job.channel_bytes == 2) convert_as<Video, TO_RGBA, u16>(job, at);
    else convert_as<Video, TO_RGBA, u32>(job, at);
}

KERNEL video8_to_rgba(VideoJob job) { convert<Video8, true>(job); }
KERNEL rgba_to_video8(VideoJob job) { convert<Video8, false>(job); }
KERNEL video10_to_rgba(VideoJob job) { convert<Video10, true>(job); }
KERNEL rgba_to_video10(VideoJob job) { convert<Video10, false>(job); }
KERNEL video444_to_rgba(VideoJob job) { convert<Video444, true>(job); }
KERNEL rgba_to_video444(VideoJob job) { convert<Video444, false>(job); }

// Arithmetic bounds these kernels, so aligned RGBA8 has the same code without its branches.
template <class Video, bool TO_RGBA> INLINE void convert_rgba8(VideoJob job, bool is_left_sited) {
    job.channel_bytes = 1, job.is_left_sited = is_left_sited;
    // One branch here, and none at each access.
    if (job.is_surface) job.is_surface = true, convert<Video, TO_RGBA>(job, true);
    else job.is_surface = false, convert<Video, TO_RGBA>(job, true);
}

// The usual decoder's frame, for which one more branch here spares the choice of each chroma address.
KERNEL left_video8_to_rgba8(VideoJob job) {
    if (job.is_planar) job.is_planar = true, convert_rgba8<Video8, true>(job, true);
    else job.is_planar = false, convert_rgba8<Video8, true>(job, true);
}

KERNEL rgba8_to_left_video8(VideoJob job) { convert_rgba8<Video8, false>(job, true); }
KERNEL left_video10_to_rgba8(VideoJob job) { convert_rgba8<Video10, true>(job, true); }
KERNEL rgba8_to_left_video10(VideoJob job) { convert_rgba8<Video10, false>(job, true); }
KERNEL centred_video8_to_rgba8(VideoJob job) { convert_rgba8<Video8, true>(job, false); }
KERNEL rgba8_to_centred_video8(VideoJob job) { convert_rgba8<Video8, false>(job, false); }
KERNEL centred_video10_to_rgba8(VideoJob job) { convert_rgba8<Video10, true>(job, false); }
KERNEL rgba8_to_centred_video10(VideoJob job) { convert_rgba8<Video10, false>(job, false); }
KERNEL video444_to_rgba8(VideoJob job) { convert_rgba8<Video444, true>(job, false); }
KERNEL rgba8_to_video444(VideoJob job) { convert_rgba8<Video444, false>(job, false); }
