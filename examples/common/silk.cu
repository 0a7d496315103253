// The picture of `pbo_compute` and `window`: folded, lit silk. examples/common/silk.rs is its twin.
#include "common.cuh"

INLINE float fold(float x, float y, float time) {
    for (int octave = 1; octave <= 5; octave++) {
        float k = octave;
        x += 0.62f / k * __sinf(1.35f * k * y + time + 0.9f * k);
        y += 0.62f / k * __cosf(1.15f * k * x - 0.7f * time + 1.7f * k);
    }
    return __sinf(x + y);
}

KERNEL silk(uchar4* pixels, u32 width, u32 height, float time) {
    u32 column = thread_x(), row = thread_y();
    if (column >= width || row >= height) return;
    float x = 4.0f * (column - 0.5f * width) / height, y = 4.0f * (row - 0.5f * height) / height;
    float here = fold(x, y, time), slope = (fold(x + 0.01f, y + 0.01f, time) - here) * 40.0f;
    float light = 0.5f + 0.5f * slope / sqrtf(1.0f + slope * slope), shine = 0.5f * __powf(light, 14.0f);
    u8 rgb[3];
    for (int c = 0; c < 3; c++) {
        float dye = 0.5f + 0.5f * __cosf(1.7f * here + 0.85f * c + 3.9f);
        rgb[c] = 255.0f * fminf(dye * (0.2f + 0.9f * light) + shine, 1.0f) + 0.5f;
    }
    pixels[(u64)row * width + column] = make_uchar4(rgb[0], rgb[1], rgb[2], 255);
}
