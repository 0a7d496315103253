// The conversion between an image and a tensor. A thread takes four pixels of a row: it loads their
// channels' bits, converts them, and stores them. Each step branches on the job, the same way in all
// threads, so the code grows with the sum of the formats and layouts and not with their product.
#include "common.cuh"

typedef long long i64;

// As the enums of the same names in src/convert/job.rs.
enum Addressing : u32 { LINEAR, SURFACE_2D, LAYERED, CUBEMAP, VOLUME };
// INTERLEAVED and PLANAR promise that four pixels, or a channel of them, are adjacent and aligned.
enum Packing : u32 { STRIDED, INTERLEAVED, PLANAR };
enum Arithmetic : u32 { COPY, CLAMP, AFFINE, PRECISE };
enum Depth : u32 { NO_DEPTH, PERSPECTIVE, ORTHOGRAPHIC };

struct TensorSide {
    u64 base;                          // an address, or a surface object
    i64 column, row, layer, channel;   // strides, in bytes
    Addressing addressing;
    Packing packing;
    Number number;
    u32 bytes, channels;
    u32 top;                           // an integer's greatest value; 1 for a bool
};

struct TensorJob {
    TensorSide image, tensor;
    Arithmetic arithmetic;
    float factor[4], term[4];
    Depth depth;
    float pivot, slope, intercept;
    float near_code, far_code;         // what a depth buffer holds at its two planes
    double precise_factor[4], precise_term[4];
    u32 width, height;                 // of one picture
    u32 origin[3];                     // in the image, of the tensor's first pixel
    int row_step;                      // in the image, for each row of the tensor
    u32 columns, tiles;                // in each layer
    u32 pairs_rows, swaps_red_blue, is_grey, is_opaque, opaque;
};

// `count` pixels, from a position on.
struct Run { u32 x, y, z, count; };
// Indices are constants after unrolling, so these live in registers.
struct Values { u32 at[4][4]; };  // pixel, channel
struct Words { u32 at[16]; };

template <class T> INLINE void store(T* target, T value) { *target = value; }
#ifdef __CUDACC__
template <class T> INLINE T load(const T* source) { return __ldg(source); }
// Left to itself the compiler splits some wide stores, which then take three times as long.
INLINE void store(uint2* target, uint2 v) { asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(target), "r"(v.x), "r"(v.y)); }
INLINE void store(uint4* target, uint4 v) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(target), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}
#else
template <class T> INLINE T load(const T* source) { return *source; }
#endif

// Loads and stores have the same addresses, so one function with STORE does both.
template <bool STORE, class T> INLINE void move(u64 address, T& held) {
    if (STORE) store((T*)address, held);
    else held = load((const T*)address);
}

INLINE u64 address(const TensorSide& side, Run run) {
    return side.base + run.x * side.column + run.y * side.row + run.z * side.layer;
}

// Moves the T that is `offset` bytes into the run. A surface is addressed in bytes, as memory is,
// so one access can span several pixels.
template <bool STORE, bool IS_SURFACE, class T> INLINE void access(const TensorSide& side, Run run, int offset, T& held) {
    if (!IS_SURFACE) return move<STORE>(address(side, run) + offset, held);
    int x = run.x * side.bytes * side.channels + offset, y = run.y, z = run.z;
    if (side.addressing == SURFACE_2D) STORE ? surf2Dwrite(held, side.base, x, y) : surf2Dread(&held, side.base, x, y);
    else if (side.addressing == VOLUME) STORE ? surf3Dwrite(held, side.base, x, y, z) : surf3Dread(&held, side.base, x, y, z);
#ifndef __CUDACC__  // On the GPU, faces and layers take the same instruction.
    else if (side.addressing == CUBEMAP) STORE ? surfCubemapwrite(held, side.base, x, y, z) : surfCubemapread(&held, side.base, x, y, z);
#endif
    else STORE ? surf2DLayeredwrite(held, side.base, x, y, z) : surf2DLayeredread(&held, side.base, x, y, z);
}

// Moves the first `count` of at most MOST pieces, each of N words.
template <bool STORE, bool IS_SURFACE, int N, int MOST> INLINE void move_pieces(const TensorSide& side, Run run, u32 count, Words& words) {
#pragma unroll
    for (int i = 0; i < MOST; i++) {
        if (i > 0 && (u32)i >= count) break;
        u32* at = words.at + N * i;
        if (N == 1) {
            access<STORE, IS_SURFACE>(side, run, 4 * i, at[0]);
        } else if (N == 2) {
            uint2 piece = {at[0], at[1]};
            access<STORE, IS_SURFACE>(side, run, 8 * i, piece);
            at[0] = piece.x, at[1] = piece.y;
        } else {
            uint4 piece = {at[0], at[1], at[2], at[3]};
            access<STORE, IS_SURFACE>(side, run, 16 * i, piece);
            at[0] = piece.x, at[1] = piece.y, at[2] = piece.z, at[3] = piece.w;
        }
    }
}

// Moves a T between `held` and place `i` of the words.
template <bool STORE, class T> INLINE void move_field(Words& words, int i, u32& held) {
    const int PER_WORD = 4 / sizeof(T), shift = i % PER_WORD * 8 * sizeof(T);
    if (STORE) words.at[i / PER_WORD] = (shift ? words.at[i / PER_WORD] : 0) | (u32)(T)held << shift;
    else held = (T)(words.at[i / PER_WORD] >> shift);
}

template <bool STORE, class T> INLINE void move_small_pixels(const TensorSide& side, Run run, Words& words) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i > 0 && (u32)i >= run.count) continue;
        u32 bits = 0;
        if (STORE) move_field<false, T>(words, i, bits);
        T pixel = bits;
        access<STORE, true>(side, run, i * sizeof(T), pixel);
        if (!STORE) move_field<true, T>(words, i, bits = pixel);
    }
}

// Four pixels are as many words as one has bytes.
template <bool STORE> INLINE void move_surface_words(const TensorSide& side, Run run, Words& words) {
    u32 pixel_bytes = side.bytes * side.channels;
    bool is_whole = side.packing == INTERLEAVED && run.count == 4;
    if (is_whole ? pixel_bytes >= 4 : pixel_bytes == 16) move_pieces<STORE, true, 4, 4>(side, run, is_whole ? pixel_bytes / 4 : run.count, words);
    else if (pixel_bytes == (is_whole ? 2 : 8)) move_pieces<STORE, true, 2, 4>(side, run, is_whole ? 1 : run.count, words);
    else if (pixel_bytes == (is_whole ? 1 : 4)) move_pieces<STORE, true, 1, 4>(side, run, is_whole ? 1 : run.count, words);
    else if (pixel_bytes == 2) move_small_pixels<STORE, u16>(side, run, words);
    else move_small_pixels<STORE, u8>(side, run, words);
}

template <bool STORE> INLINE void move_words(const TensorSide& side, Run run, Words& words) {
    u32 count = side.bytes * side.channels;
    if (side.addressing != LINEAR) move_surface_words<STORE>(side, run, words);
    else if (count % 4 == 0) move_pieces<STORE, false, 4, 4>(side, run, count / 4, words);
    else if (count % 2 == 0) move_pieces<STORE, false, 2, 3>(side, run, count / 2, words);
    else move_pieces<STORE, false, 1, 3>(side, run, count, words);
}

template <bool STORE, class T, int CHANNELS> INLINE void move_fields(Words& words, Values& values) {
#pragma unroll
    for (int i = 0; i < 4 * CHANNELS; i++) move_field<STORE, T>(words, i, values.at[i / CHANNELS][i % CHANNELS]);
}

template <bool STORE, class T> INLINE void move_interleaved(u32 channels, Words& words, Values& values) {
    if (channels == 4) move_fields<STORE, T, 4>(words, values);
    else if (channels == 3) move_fields<STORE, T, 3>(words, values);
    else if (channels == 2) move_fields<STORE, T, 2>(words, values);
    else move_fields<STORE, T, 1>(words, values);
}

// All planes are asked for before any is unpacked, so that the loads overlap.
template <bool STORE, class T> INLINE void move_planes(TensorSide side, Run run, Values& values) {
    Words planes[4] = {};
#pragma unroll
    for (int i = 0; i < 16; i++) if (STORE) move_field<true, T>(planes[i / 4], i % 4, values.at[i % 4][i / 4]);
#pragma unroll
    for (int c = 0; c < 4; c++, side.base += side.channel) {
        if (c == 0 || (u32)c < side.channels) move_pieces<STORE, false, sizeof(T), 1>(side, run, 1, planes[c]);
    }
#pragma unroll
    for (int i = 0; i < 16; i++) if (!STORE) move_field<false, T>(planes[i / 4], i % 4, values.at[i % 4][i / 4]);
}

template <bool STORE, class T> INLINE void move_channels(TensorSide side, Run run, bool is_planar, Values& values) {
    if (is_planar) return move_planes<STORE, T>(side, run, values);
#pragma unroll
    for (int c = 0; c < 4; c++, side.base += side.channel) {
        if (c > 0 && (u32)c >= side.channels) break;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (i > 0 && (u32)i >= run.count) break;
            T held = values.at[i][c];
            move<STORE>(address(side, run) + i * side.column, held);
            if (!STORE) values.at[i][c] = held;
        }
    }
}

template <bool STORE> INLINE void move_values(const TensorSide& side, Run run, Values& values) {
    if (side.addressing == LINEAR && (side.packing != INTERLEAVED || run.count < 4)) {
        bool is_planar = side.packing == PLANAR && run.count == 4;
        if (side.bytes == 1) move_channels<STORE, u8>(side, run, is_planar, values);
        else if (side.bytes == 2) move_channels<STORE, u16>(side, run, is_planar, values);
        else move_channels<STORE, u32>(side, run, is_planar, values);
        return;
    }
    Words words = {};
    if (!STORE) move_words<false>(side, run, words);
    if (side.bytes == 1) move_interleaved<STORE, u8>(side.channels, words, values);
    else if (side.bytes == 2) move_interleaved<STORE, u16>(side.channels, words, values);
    else move_interleaved<STORE, u32>(side.channels, words, values);
    if (STORE) move_words<true>(side, run, words);
}

INLINE u32 float_to_bfloat(float value) {
    u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE int to_signed(const TensorSide& side, u32 bits) { return (int)((bits ^ (side.top + 1)) - (side.top + 1)); }
template <class T> INLINE T at_most(T value, T top) { return value < top ? value : top; }
// Any byte but 0 is a true bool.
INLINE u32 to_unsigned(const TensorSide& side, u32 bits) { return at_most(bits, side.top); }
INLINE int clamp_signed(int value, int top) { return at_most(value < ~top ? ~top : value, top); }

#define EACH_PIXEL _Pragma("unroll") for (int i = 0; i < 4; i++)

// A float would lose the low bits of a 32-bit id.
INLINE void clamp_channel(const TensorSide& from, const TensorSide& to, Values& values, int c) {
    EACH_PIXEL {
        u32& bits = values.at[i][c];
        int value = to_signed(from, bits);
        if (from.number == UNSIGNED) bits = at_most(to_unsigned(from, bits), to.top);
        else if (value >= 0) bits = at_most((u32)value, to.top);
        else bits = to.number == SIGNED ? clamp_signed(value, to.top) : 0;
    }
}

INLINE void scale_channel(const TensorJob& job, const TensorSide& from, const TensorSide& to, Values& values, int c) {
    float real[4];
    if (from.number == UNSIGNED) { EACH_PIXEL real[i] = to_unsigned(from, values.at[i][c]); }
    else if (from.number == SIGNED) { EACH_PIXEL real[i] = to_signed(from, values.at[i][c]); }
    else if (from.number == HALF) { EACH_PIXEL real[i] = half_to_float(values.at[i][c]); }
    else { EACH_PIXEL real[i] = __uint_as_float(values.at[i][c] << (from.number == BFLOAT ? 16 : 0)); }

    if (c == 0 && job.depth != NO_DEPTH) {
        EACH_PIXEL real[i] = (real[i] - job.pivot) * job.slope + job.intercept;
        if (job.depth == PERSPECTIVE) { EACH_PIXEL real[i] = 1.0f / real[i]; }
    }
    EACH_PIXEL real[i] = real[i] * job.factor[c] + job.term[c];

    // The conversions to integers saturate, and give 0 for NaN.
    if (to.number == UNSIGNED) { EACH_PIXEL values.at[i][c] = at_most(__float2uint_rn(real[i]), to.top); }
    else if (to.number == SIGNED) { EACH_PIXEL values.at[i][c] = clamp_signed(__float2int_rn(real[i]), to.top); }
    else if (to.number == HALF) { EACH_PIXEL values.at[i][c] = float_to_half(real[i]); }
    else if (to.number == BFLOAT) { EACH_PIXEL values.at[i][c] = float_to_bfloat(real[i]); }
    else { EACH_PIXEL values.at[i][c] = __float_as_uint(real[i]); }
}

INLINE void convert_values(const TensorJob& job, const TensorSide& from, const TensorSide& to, Values& values) {
    if (job.arithmetic == COPY) return;
#pragma unroll
    for (int c = 0; c < 4; c++) {
        if (c > 0 && (u32)c >= job.tensor.channels) break;
        if (job.arithmetic == CLAMP) clamp_channel(from, to, values, c);
        else scale_channel(job, from, to, values, c);
    }
}

INLINE void swap_red_blue(Values& values) {
    EACH_PIXEL {
        u32 red = values.at[i][0];
        values.at[i][0] = values.at[i][2], values.at[i][2] = red;
    }
}

// A surface keeps neighbouring rows together, so there neighbouring threads take two rows.
INLINE u32 thread_column(const TensorJob& job) { return thread_x() >> job.pairs_rows; }
INLINE u32 thread_row(const TensorJob& job) { return (thread_y() << job.pairs_rows) + (thread_x() & job.pairs_rows); }

// Where a run of the tensor lies in the image.
INLINE Run locate(const TensorJob& job, Run run) {
    if (job.tiles > 1) {
        u32 tile = run.z % job.tiles;
        run = {run.x + tile % job.columns * job.width, run.y + tile / job.columns * job.height, run.z / job.tiles, run.count};
    }
    return {job.origin[0] + run.x, job.origin[1] + job.row_step * run.y, job.origin[2] + run.z, run.count};
}

// A pixel of four words is one store, which neighbouring threads then make side by side.
template <bool IS_WIDE> INLINE void store_values(const TensorSide& side, Run run, Values& values) {
    if (IS_WIDE) store((uint4*)address(side, run), uint4{values.at[0][0], values.at[0][1], values.at[0][2], values.at[0][3]});
    else move_values<true>(side, run, values);
}

// These two take and give the channels in the tensor's order.
INLINE void read_image(const TensorJob& job, Run run, Values& values) {
    move_values<false>(job.image, run, values);
    if (job.is_opaque) { EACH_PIXEL values.at[i][3] = job.opaque; }
    if (job.swaps_red_blue) swap_red_blue(values);
}

template <bool IS_WIDE> INLINE void write_image(const TensorJob& job, Run run, Values& values) {
    if (job.swaps_red_blue) swap_red_blue(values);
    if (job.is_grey) { EACH_PIXEL values.at[i][1] = values.at[i][2] = values.at[i][0]; }
    if (job.is_opaque) { EACH_PIXEL values.at[i][3] = job.opaque; }
    store_values<IS_WIDE>(job.image, run, values);
}

template <bool TO_TENSOR, bool IS_WHOLE, bool IS_WIDE = false> INLINE void convert_run(TensorJob job) {
    u32 x = (IS_WIDE ? 1 : 4) * thread_column(job), y = thread_row(job);
    if (x >= job.width || y >= job.height) return;
    Run in_tensor = {x, y, thread_z(), IS_WIDE ? 1 : IS_WHOLE ? 4 : at_most(job.width - x, 4u)}, in_image = locate(job, in_tensor);

    // The host never sets these otherwise. Saying so leaves out the code for the other cases.
    job.tensor.addressing = LINEAR;
    if (job.image.packing != INTERLEAVED) job.image.packing = STRIDED;
    if (!TO_TENSOR) job.depth = NO_DEPTH;

    Values values = {};
    if (TO_TENSOR) {
        read_image(job, in_image, values);
        convert_values(job, job.image, job.tensor, values);
        store_values<IS_WIDE>(job.tensor, in_tensor, values);
    } else {
        move_values<false>(job.tensor, in_tensor, values);
        convert_values(job, job.tensor, job.image, values);
        write_image<IS_WIDE>(job, in_image, values);
    }
}

KERNEL image_to_tensor(TensorJob job) { convert_run<true, false>(job); }
KERNEL tensor_to_image(TensorJob job) { convert_run<false, false>(job); }
KERNEL image_to_wide_tensor(TensorJob job) { convert_run<true, false, true>(job); }
KERNEL tensor_to_wide_image(TensorJob job) { convert_run<false, false, true>(job); }

// The PRECISE arithmetic, for what a float cannot do: 64-bit scalars, scaled 32-bit integers, bools
// from signed values, and distances into a depth buffer. A thread takes one pixel.
INLINE double to_double(const TensorSide& side, u64 bits) {
    bool is_long = side.bytes == 8;
    if (side.number == UNSIGNED) return is_long ? bits : to_unsigned(side, bits);
    if (side.number == SIGNED) return is_long ? (i64)bits : to_signed(side, bits);
    if (side.number == HALF) return half_to_float(bits);
    return is_long ? __longlong_as_double(bits) : __uint_as_float(bits << (side.number == BFLOAT ? 16 : 0));
}

// An inexact result is made odd, so that rounding it again to 16 bits gives what one rounding would.
INLINE float to_odd_float(double value) {
    float nearest = value;
    u32 bits = __float_as_uint(nearest);
    if (value != value || nearest == value || bits & 1) return nearest;
    return __uint_as_float(fabs((double)nearest) < fabs(value) ? bits + 1 : bits - 1);
}

INLINE u64 from_double(const TensorSide& side, double value) {
    bool is_long = side.bytes == 8;
    if (side.number == HALF) return float_to_half(to_odd_float(value));
    if (side.number == BFLOAT) return float_to_bfloat(to_odd_float(value));
    if (side.number == FLOAT) return is_long ? __double_as_longlong(value) : __float_as_uint(value);
    if (side.top == 1) return value != 0;
    // From a double, the GPU's conversions do not give 0 for NaN.
    if (value != value) return 0;
    if (side.number == UNSIGNED) return at_most<u64>(__double2ull_rn(value), is_long ? ~0ull : side.top);
    return is_long ? __double2ll_rn(value) : clamp_signed(__double2int_rn(value), side.top);
}

template <bool STORE, class T> INLINE void move_as(u64 address, u64& bits) {
    T held = bits;
    move<STORE>(address, held);
    bits = held;
}

template <bool STORE> INLINE void move_scalar(const TensorSide& side, u64 address, u64& bits) {
    if (side.bytes == 1) move_as<STORE, u8>(address, bits);
    else if (side.bytes == 2) move_as<STORE, u16>(address, bits);
    else if (side.bytes == 4) move_as<STORE, u32>(address, bits);
    else move_as<STORE, u64>(address, bits);
}

INLINE double distance_of(const TensorJob& job, double code) {
    double value = (code - job.pivot) * job.slope + job.intercept;
    return job.depth == PERSPECTIVE ? 1 / value : value;
}

// What lies before the near plane is put on it, and what lies past the far one, or is NaN, on that.
INLINE double code_of(const TensorJob& job, double distance) {
    if (distance != distance) return job.far_code;
    if (job.depth == PERSPECTIVE && distance <= 0) return job.near_code;
    double value = job.depth == PERSPECTIVE ? 1 / distance : distance;
    double code = (value - job.intercept) / job.slope + job.pivot;
    double least = fminf(job.near_code, job.far_code), greatest = fmaxf(job.near_code, job.far_code);
    return fmin(fmax(code, least), greatest);
}

template <bool TO_TENSOR> INLINE void convert_precisely(TensorJob job) {
    Run in_tensor = {thread_column(job), thread_row(job), thread_z(), 1};
    if (in_tensor.x >= job.width || in_tensor.y >= job.height) return;
    Run in_image = locate(job, in_tensor);
    job.image.packing = STRIDED;

    Values values = {};
    if (TO_TENSOR) read_image(job, in_image, values);
#pragma unroll
    for (int c = 0; c < 4; c++) {
        if (c > 0 && (u32)c >= job.tensor.channels) break;
        bool is_depth = c == 0 && job.depth != NO_DEPTH;
        u64 at = address(job.tensor, in_tensor) + c * job.tensor.channel, bits = 0;
        if (TO_TENSOR) {
            double value = to_double(job.image, values.at[0][c]);
            if (is_depth) value = distance_of(job, value);
            bits = from_double(job.tensor, value * job.precise_factor[c] + job.precise_term[c]);
            move_scalar<true>(job.tensor, at, bits);
        } else {
            move_scalar<false>(job.tensor, at, bits);
            double value = to_double(job.tensor, bits) * job.precise_factor[c] + job.precise_term[c];
            values.at[0][c] = from_double(job.image, is_depth ? code_of(job, value) : value);
        }
    }
    if (!TO_TENSOR) write_image<false>(job, in_image, values);
}

KERNEL image_to_precise_tensor(TensorJob job) { convert_precisely<true>(job); }
KERNEL precise_tensor_to_image(TensorJob job) { convert_precisely<false>(job); }

// A pixel of RGBA8 has too few bytes to hide the branches behind. So the commonest jobs, with whole
// and aligned runs, have the same code compiled with their fields as constants.
template <bool TO_TENSOR, bool IS_ALIGNED = true> INLINE void convert_rgba8(TensorJob job, Number number, u32 bytes) {
    job.image.number = UNSIGNED, job.image.column = 4;
    job.image.bytes = 1, job.image.channels = 4, job.image.top = 255;
    job.tensor.number = number, job.tensor.bytes = bytes;
    job.arithmetic = bytes == 1 ? COPY : AFFINE, job.depth = NO_DEPTH;
    if (IS_ALIGNED) job.image.packing = INTERLEAVED, job.tensor.packing = job.tensor.packing == PLANAR ? PLANAR : INTERLEAVED;
    convert_run<TO_TENSOR, IS_ALIGNED>(job);
}

template <bool TO_TENSOR, u32 CHANNELS> INLINE void convert_packed(TensorJob job) {
    job.tensor.packing = INTERLEAVED, job.tensor.column = job.tensor.channels = CHANNELS;
    job.swaps_red_blue = CHANNELS == 4, job.is_opaque = CHANNELS == 3, job.is_grey = false, job.tiles = 1;
    convert_rgba8<TO_TENSOR>(job, UNSIGNED, 1);
}

KERNEL rgba8_to_rgb(TensorJob job) { convert_packed<true, 3>(job); }
KERNEL rgb_to_rgba8(TensorJob job) { convert_packed<false, 3>(job); }
KERNEL rgba8_to_bgra(TensorJob job) { convert_packed<true, 4>(job); }
KERNEL bgra_to_rgba8(TensorJob job) { convert_packed<false, 4>(job); }
KERNEL rgba8_to_bytes(TensorJob job) { convert_rgba8<true>(job, UNSIGNED, 1); }
KERNEL bytes_to_rgba8(TensorJob job) { convert_rgba8<false>(job, UNSIGNED, 1); }
KERNEL rgba8_to_halves(TensorJob job) { convert_rgba8<true>(job, job.tensor.number == HALF ? HALF : BFLOAT, 2); }
KERNEL halves_to_rgba8(TensorJob job) { convert_rgba8<false>(job, job.tensor.number == HALF ? HALF : BFLOAT, 2); }
KERNEL rgba8_to_floats(TensorJob job) { convert_rgba8<true>(job, FLOAT, 4); }
KERNEL floats_to_rgba8(TensorJob job) { convert_rgba8<false>(job, FLOAT, 4); }

// For any size and strides. With these, RGBA8 never needs the general kernels, which are slow to compile.
KERNEL rgba8_to_any_bytes(TensorJob job) { convert_rgba8<true, false>(job, UNSIGNED, 1); }
KERNEL any_bytes_to_rgba8(TensorJob job) { convert_rgba8<false, false>(job, UNSIGNED, 1); }
KERNEL rgba8_to_any_halves(TensorJob job) { convert_rgba8<true, false>(job, job.tensor.number == HALF ? HALF : BFLOAT, 2); }
KERNEL any_halves_to_rgba8(TensorJob job) { convert_rgba8<false, false>(job, job.tensor.number == HALF ? HALF : BFLOAT, 2); }
KERNEL rgba8_to_any_floats(TensorJob job) { convert_rgba8<true, false>(job, FLOAT, 4); }
KERNEL any_floats_to_rgba8(TensorJob job) { convert_rgba8<false, false>(job, FLOAT, 4); }

KERNEL planar_to_rgba8(TensorJob job) {
    job.tensor.packing = PLANAR, job.tensor.channels = 3, job.is_grey = false, job.is_opaque = true;
    convert_rgba8<false>(job, FLOAT, 4);
}

// With four pixels of 3 or 4 floats to a thread, each store of a warp would fill only part of each
// sector that it touches. Here a thread takes pieces of four floats, 16 pieces apart, so that
// neighbouring threads store side by side. With 3 channels, a piece has parts of two pixels.
template <bool IS_SURFACE> INLINE void spread_pieces(const TensorJob& job, Run row) {
    bool has_alpha = job.tensor.channels == 4;
    u32 column = thread_column(job), first = column / 16 * 64 + column % 16, pieces = job.width / 4 * job.tensor.channels;
    if (first >= pieces) return;
    Run in_image = locate(job, row);
    u32 pixels[4][2];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        u32 piece = at_most(first + 16 * i, pieces - 1), x = has_alpha ? piece : 4 * piece / 3;
        access<false, IS_SURFACE>(job.image, in_image, 4 * x, pixels[i][0]);
        access<false, IS_SURFACE>(job.image, in_image, 4 * (x + !has_alpha), pixels[i][1]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        u32 piece = first + 16 * i, bits[7];
#pragma unroll
        for (int k = 0; k < 7; k++) {
            int c = k % 4;
            u32 code = pixels[i][k / 4] >> 8 * (job.swaps_red_blue && c < 3 ? 2 - c : c) & 255;
            bits[k] = __float_as_uint((c == 3 && job.is_opaque ? 255 : code) * job.factor[c] + job.term[c]);
        }
        uint4 floats = {bits[0], bits[1], bits[2], has_alpha ? bits[3] : bits[4]};
        if (!has_alpha && piece % 3 == 1) floats = {bits[1], bits[2], bits[4], bits[5]};
        if (!has_alpha && piece % 3 == 2) floats = {bits[2], bits[4], bits[5], bits[6]};
        if (piece < pieces) access<true, false>(job.tensor, row, 16 * piece, floats);
    }
}

KERNEL rgba8_to_packed_floats(TensorJob job) {
    Run row = {0, thread_row(job), thread_z(), 0};
    if (row.y >= job.height) return;
    if (job.image.addressing == LINEAR) spread_pieces<false>(job, row);
    else spread_pieces<true>(job, row);
}
