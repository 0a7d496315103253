// The viewer's kernels. They read a plane where it lies, so no limit of GL applies to its size.
#include "common.cuh"

// As `scalar_code` in src/view/kernels.rs.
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

// Each thread writes the least and the greatest finite value of its share, or two NaNs if it has none.
// So a second launch can reduce the results of the first. An `alpha_stride` other than 0 leaves out each fourth channel.
KERNEL view_extremes(const u8* data, u32 scalar, u64 count, u64 alpha_stride, double* extremes) {
    double least = __uint_as_float(0x7fc00000), greatest = least;
    for (u64 index = thread_x(); index < count; index += gridDim.x * blockDim.x) {
        if (alpha_stride && index / alpha_stride % 4 == 3) continue;
        double value = load(data, scalar, index);
        if (value - value != 0) continue;
        if (!(least <= value)) least = value;
        if (!(greatest >= value)) greatest = value;
    }
    extremes[2 * thread_x()] = least;
    extremes[2 * thread_x() + 1] = greatest;
}

// As `Job` in src/view/kernels.rs. Pairs are x, then y.
struct Job {
    double origin[2], step[2], extent[2];
    double low, gain, bias;
    u64 count, size[2], pitch[2], columns, tiles, tiles_per_item;
    u64 item_stride, channel_stride, row_stride, column_stride;
    u32 window[2], samples[2];
    u32 scalar, is_color, is_bottom_first, background;
};

static constexpr u32 NOT_A_NUMBER = 0xff00ff;

// Both sides are halved, so that the difference of two doubles cannot overflow.
INLINE u32 level(const Job& job, double value) {
    float share = (value * 0.5 - job.low * 0.5) * job.gain + job.bias;
    return __float2uint_rn(255 * fminf(fmaxf(share, 0), 1));
}

// The colour at a point of the grid, with red in the lowest byte. `Grid::locate` finds the same scalar.
INLINE u32 color_at(const Job& job, const u8* data, const u32* colormap, double x, double y) {
    if (!(x >= 0 && y >= 0 && x < job.extent[0] && y < job.extent[1])) return job.background;
    u64 column = (u64)x % job.pitch[0], row = (u64)y % job.pitch[1];
    u64 tile = (u64)y / job.pitch[1] * job.columns + (u64)x / job.pitch[0];
    if (column >= job.size[0] || row >= job.size[1] || tile >= job.tiles) return job.background;
    if (job.is_bottom_first) row = job.size[1] - 1 - row;
    u64 index = tile / job.tiles_per_item * job.item_stride + tile % job.tiles_per_item * job.channel_stride +
                row * job.row_stride + column * job.column_stride;
    if (index >= job.count) return job.background;
    u32 color = 0;
    for (u32 channel = 0; channel < (job.is_color ? 3 : 1); channel++) {
        double value = load(data, job.scalar, index + channel * job.channel_stride);
        if (value != value) return NOT_A_NUMBER;
        color |= level(job, value) << 8 * channel;
    }
    return job.is_color ? color : colormap[color];
}

// Fills the window, top row first. A pixel that covers several values is the mean of some of them.
KERNEL view_paint(Job job, const u8* data, const u32* colormap, cudaSurfaceObject_t window) {
    u32 x = thread_x(), y = thread_y();
    if (x >= job.window[0] || y >= job.window[1]) return;
    u32 count = job.samples[0] * job.samples[1];
    u32 red = count / 2, green = red, blue = red;
    for (u32 down = 0; down < job.samples[1]; down++) {
        for (u32 across = 0; across < job.samples[0]; across++) {
            double at_x = job.origin[0] + (x + (across + 0.5f) / job.samples[0]) * job.step[0];
            double at_y = job.origin[1] + (y + (down + 0.5f) / job.samples[1]) * job.step[1];
            u32 color = color_at(job, data, colormap, at_x, at_y);
            red += color & 255, green += color >> 8 & 255, blue += color >> 16 & 255;
        }
    }
    surf2Dwrite(make_uchar4(red / count, green / count, blue / count, 255), window, 4 * x, y);
}
