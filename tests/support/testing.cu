// Kernels for the tests and the benchmark.
#include "common.cuh"

// The test driver runs everything late already.
INLINE void delay(u32 microseconds) {
#ifdef __CUDA_ARCH__
    u64 start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < microseconds * 1000ull);
#endif
}

#define EACH(i, count) for (u64 i = thread_x(); i < (count); i += (u64)gridDim.x * blockDim.x)

KERNEL spin(u32 microseconds) { delay(microseconds); }

// Word i becomes stamp + i * step. The second half is late, so that a frame read early is torn.
KERNEL fill(u32* words, u64 count, u32 stamp, u32 step, u32 microseconds) {
    EACH(i, count / 2) words[i] = stamp + i * step;
    delay(microseconds);
    EACH(i, count - count / 2) words[count / 2 + i] = stamp + (count / 2 + i) * step;
}

KERNEL count_wrong(const u32* words, u64 count, u32 stamp, u32 step, u32 microseconds, u32* wrong) {
    delay(microseconds);
    EACH(i, count) if (words[i] != (u32)(stamp + i * step)) atomicAdd(wrong, 1u);
}

// As fast as memory allows.
KERNEL fill_wide(uint4* quads, u64 count, u32 stamp) {
    uint4 quad = {stamp, stamp, stamp, stamp};
    EACH(i, count) quads[i] = quad;
}

KERNEL last_word(const u32* words, u64 count, u32* result) { *result = words[count - 1]; }

KERNEL fill_surface(u64 surface, u32 width, u32 height, u32 stamp, u32 step) {
    u32 x = thread_x(), y = thread_y();
    if (x < width && y < height) surf2Dwrite(stamp + (y * width + x) * step, surface, x * 4, y);
}

// A surface's words as tight rows, top first.
KERNEL untile(u64 surface, u32 width, u32 height, u32* rows) {
    u32 x = thread_x(), y = thread_y();
    if (x < width && y < height) surf2Dread(rows + (height - 1 - y) * width + x, surface, x * 4, y);
}

KERNEL sample(u64 texture, float x, float y, float4* result) { *result = tex2D<float4>(texture, x, y); }

KERNEL sample_level(u64 texture, float x, float y, float level, float4* result) { *result = tex2DLod<float4>(texture, x, y, level); }
KERNEL sample_layer(u64 texture, float x, float y, float layer, float4* result) { *result = tex2DLayered<float4>(texture, x, y, (int)layer); }
KERNEL sample_layer_level(u64 texture, float x, float layer, float level, float4* result) {
    *result = tex2DLayeredLod<float4>(texture, x, x, (int)layer, level);
}
KERNEL sample_cube(u64 texture, float x, float y, float z, float4* result) { *result = texCubemap<float4>(texture, x, y, z); }

// The first pixel of each layer becomes its number plus the stamp.
KERNEL stamp_layers(u64 surface, u32 layers, u32 is_cube, u32 stamp) {
    for (u32 layer = 0; layer < layers; layer++) {
        if (is_cube) surfCubemapwrite(stamp + layer, surface, 0, 0, layer);
        else surf2DLayeredwrite(stamp + layer, surface, 0, 0, layer);
    }
}

// The README's program has this one as PTX.
KERNEL squares(u32* out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
