// Stores tight rows in a texture, bit for bit. An invocation moves one pixel.
// job.yzw: the width, the height, and whether to turn the picture over.
layout(FORMAT, binding = 0) writeonly uniform uimage2D picture;
layout(std430, binding = 0) readonly buffer Source { uint words[]; };

void main() {
    if (index() >= job.x) return;
    uint start = index() * BYTES;
    uvec4 pixel = uvec4(0u);
    for (uint word = 0u; word < (BYTES + 3u) / 4u; word++) {
        pixel[word] = words[start / 4u + word];
    }
    if (BYTES < 4u) pixel.x = bitfieldExtract(pixel.x, int(start % 4u * 8u), int(BYTES * 8u));
    uint y = index() / job.y;
    imageStore(picture, ivec2(index() % job.y, job.w == 1u ? job.z - 1u - y : y), pixel);
}
