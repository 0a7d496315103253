// Packs a picture into tight rows. An invocation writes one word, of one to four scalars.
// job.yzw: the width, the height, and whether the top row comes first.
layout(location = 1) uniform highp SAMPLER picture;
layout(std430, binding = 0) writeonly buffer Target { uint words[]; };

uint unorm8(float value, uint channel) { return packUnorm4x8(vec4(value)); }
uint unorm16(float value, uint channel) { return packUnorm2x16(vec2(value)); }
uint float16(float value, uint channel) { return packHalf2x16(vec2(value)); }
uint float32(float value, uint channel) { return floatBitsToUint(value); }
uint integer(int value, uint channel) { return uint(value); }
uint integer(uint value, uint channel) { return value; }

// A fetch always decodes sRGB, closely enough for this to find the stored code again.
uint srgb8(float value, uint channel) {
    float encoded = value <= 0.0031308 ? 12.92 * value : 1.055 * pow(value, 1.0 / 2.4) - 0.055;
    return unorm8(channel == 3u ? value : encoded, channel);
}

uint scalar(uint number) {
    uint pixel = number / CHANNELS;
    uint channel = number % CHANNELS;
    uint y = pixel / job.y;
    if (y >= job.z) return 0u;
    ivec2 at = ivec2(pixel % job.y, job.w == 1u ? job.z - 1u - y : y);
    return ENCODE(FETCH(picture, at, 0)[channel], channel) & (0xffffffffu >> (32u - BITS));
}

void main() {
    if (index() >= job.x) return;
    uint word = 0u;
    for (uint part = 0u; part < 32u / BITS; part++) {
        word |= scalar(index() * (32u / BITS) + part) << (part * BITS);
    }
    words[index()] = word;
}
