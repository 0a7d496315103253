// The surface of `mesh`: a rippled disc that grows, with two triangles for each grid cell on it.
#include "common.cuh"

// What glDrawArraysIndirect reads.
struct Draw { u32 vertices, instances, first, first_instance; };

KERNEL mesh_begin(Draw* draw) { *draw = {0, 1, 0, 0}; }

// `radius` is in cells. A position's z is the frame's number, and so is a normal's w, for the reader to check.
KERNEL mesh_cells(float4* positions, float4* normals, Draw* draw, int side, int radius, u32 frame) {
    int x = thread_x(), y = thread_y(), dx = 2 * x + 1 - side, dy = 2 * y + 1 - side;
    if (x >= side || y >= side || dx * dx + dy * dy > 4 * radius * radius) return;
    u32 first = atomicAdd(&draw->vertices, 6u);
    for (int corner = 0; corner < 6; corner++) {
        float u = 2.0f * (x + (0x16 >> corner & 1)) / side - 1, v = 2.0f * (y + (0x34 >> corner & 1)) / side - 1;
        float distance = sqrtf(u * u + v * v) + 1e-6f, slope = 0.8f * __cosf(30 * distance - 0.4f * frame) / distance;
        positions[first + corner] = make_float4(u, v, frame, 1);
        normals[first + corner] = make_float4(-slope * u, -slope * v, 1, frame);
    }
}
