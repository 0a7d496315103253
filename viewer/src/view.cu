// The viewer's kernels. They read a plane where it lies, so no limit of GL applies to its size.
#include "common.cuh"

// As `scalar_code` in kernels.rs.
enum Scalar : u32 { U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, F16, BF16 };

INLINE double load(const u8* data, u32 scalar, u64 index) {
    switch (scalar) {
        case U8: return data[index];
        case I8: return ((const signed char*)data)[index];
        case U16: return ((const u16*)data)[index];
        case I16: return ((const short*)data)[index];
        case U32: return ((const u32*)data)[index];
        case I32: return ((const int*)data)[index];
        case U64: return ((const u64*)data)[index];
        case I64: return ((const long long*)data)[index];
        case F32: return ((const float*)data)[index];
        case F64: return ((const double*)data)[index];
        case F16: return half_to_float(((const u16*)data)[index]);
        default: return __uint_as_float((u32)((const u16*)data)[index] << 16);
    }
}

// An `alpha_stride` other than 0 says that each fourth channel is alpha, which has no part in the range.
INLINE bool is_alpha(u64 index, u64 alpha_stride) { return alpha_stride && index / alpha_stride % 4 == 3; }
INLINE double not_a_number() { return __uint_as_float(0x7fc00000); }

// Each thread writes the least and the greatest value of its share from `low` to `high`, or two NaNs if it has none.
// So a second launch can reduce the results of the first.
KERNEL view_extremes(const u8* data, u32 scalar, u64 count, u64 alpha_stride, double low, double high, double* extremes) {
    double least = not_a_number(), greatest = least;
    for (u64 index = thread_x(); index < count; index += gridDim.x * blockDim.x) {
        if (is_alpha(index, alpha_stride)) continue;
        double value = load(data, scalar, index);
        if (!(low <= value && value <= high)) continue;
        if (!(least <= value)) least = value;
        if (!(greatest >= value)) greatest = value;
    }
    extremes[2 * thread_x()] = least;
    extremes[2 * thread_x() + 1] = greatest;
}

// Each thread writes one value of its run, or NaN if that is empty. Its place in the run is scattered, since a
// fixed one could fall on the same channel or column each time.
KERNEL view_sample(const u8* data, u32 scalar, u64 count, u64 alpha_stride, double* sample) {
    u64 threads = gridDim.x * blockDim.x, thread = thread_x();
    u64 start = thread * count / threads, length = (thread + 1) * count / threads - start;
    u64 index = length ? start + (thread * 0x9e3779b97f4a7c15ull >> 32) % length : 0;
    sample[thread] = length && !is_alpha(index, alpha_stride) ? load(data, scalar, index) : not_a_number();
}

// As `Job` in kernels.rs. Pairs are x, then y.
struct Job {
    double origin[2], step[2], extent[2];
    double low, gain, bias;
    u64 count, size[2], pitch[2], columns, tiles, tiles_per_item;
    u64 item_stride, channel_stride, row_stride, column_stride;
    u32 window[2];
    u32 scalar, is_color, is_bottom_first, background;
};

static constexpr u32 MAGENTA = 0xff00ff, ALPHA = 0xff000000;

// Both sides are halved, so that the difference of two doubles cannot overflow.
INLINE u32 level(const Job& job, double value) {
    float share = (value * 0.5 - job.low * 0.5) * job.gain + job.bias;
    return __float2uint_rn(255 * fminf(fmaxf(share, 0), 1));
}

// The cells of the grid that a pixel stands for, along one axis: those whose middle it covers, or when zoomed in
// the one under its own middle. `length` also counts those that lie outside the grid.
struct Span { u64 start, end; double length; };

INLINE Span span_of(const Job& job, int axis, u32 pixel) {
    double origin = job.origin[axis], step = job.step[axis], extent = job.extent[axis];
    double start = floor(origin + (pixel + 0.5) * step), end = start + 1;
    if (step > 1) {
        start = ceil(origin + pixel * step - 0.5);
        end = fmax(ceil(origin + (pixel + 1.0) * step - 0.5), start + 1);
    }
    return {(u64)fmin(fmax(start, 0.0), extent), (u64)fmin(fmax(end, 0.0), extent), end - start};
}

// The levels of one channel within a pixel.
struct Levels { u64 sum; u32 least, greatest; };

// The mean, but at least a third of the way to each extreme, so that a thin line or a lone value is never lost.
INLINE u32 blend(const Levels& levels, u64 count) {
    u32 mean = (levels.sum + count / 2) / count, third = (levels.greatest - levels.least) / 3;
    return min(max(mean, levels.least + third), levels.greatest - third);
}

// The colour of a pixel, with red in the lowest byte. `Grid::locate` finds the same scalar for a cell.
INLINE u32 color_of(const Job& job, const u8* data, const u32* colormap, Span across, Span down) {
    Levels levels[3] = {{0, 255, 0}, {0, 255, 0}, {0, 255, 0}};
    u64 count = 0;
    for (u64 y = down.start; y < down.end; y++) {
        u64 row = y % job.pitch[1];
        if (row >= job.size[1]) continue;
        if (job.is_bottom_first) row = job.size[1] - 1 - row;
        for (u64 x = across.start; x < across.end;) {
            u64 tile = y / job.pitch[1] * job.columns + x / job.pitch[0], left = x - x % job.pitch[0];
            if (tile >= job.tiles) break;
            u64 row_start = tile / job.tiles_per_item * job.item_stride + tile % job.tiles_per_item * job.channel_stride +
                            row * job.row_stride;
            for (; x < across.end && x - left < job.size[0]; x++) {
                u64 index = row_start + (x - left) * job.column_stride;
                if (index >= job.count) break;
                count++;
                for (u32 channel = 0; channel < 3; channel++) {
                    if (channel && !job.is_color) break;
                    double value = load(data, job.scalar, index + channel * job.channel_stride);
                    if (value != value) return MAGENTA;
                    u32 found = level(job, value);
                    levels[channel].sum += found;
                    levels[channel].least = min(levels[channel].least, found);
                    levels[channel].greatest = max(levels[channel].greatest, found);
                }
            }
            x = left + job.pitch[0];
        }
    }
    if (!count) return job.background;
    u32 color = blend(levels[0], count);
    color = job.is_color ? color | blend(levels[1], count) << 8 | blend(levels[2], count) << 16 : colormap[color];

    // The gaps between tiles, and what is around them, get their share of the pixel.
    float share = count / (across.length * down.length);
    u32 mixed = 0;
    for (u32 shift = 0; shift < 24; shift += 8) {
        mixed |= __float2uint_rn(share * (color >> shift & 255) + (1 - share) * (job.background >> shift & 255)) << shift;
    }
    return mixed;
}

// Fills the window's pixels, top row first.
KERNEL view_paint(Job job, const u8* data, const u32* colormap, u32* pixels) {
    u32 x = thread_x(), y = thread_y();
    if (x >= job.window[0] || y >= job.window[1]) return;
    pixels[(u64)y * job.window[0] + x] = ALPHA | color_of(job, data, colormap, span_of(job, 0, x), span_of(job, 1, y));
}
