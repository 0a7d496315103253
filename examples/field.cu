// The simulation of `field`: Gray-Scott reaction and diffusion in a cube, which grows like a coral.
#include "common.cuh"

// One step. In a cell, x is the food and y the coral that feeds on it. The cube's faces are walls.
KERNEL field_step(const float2* cells, float2* next, u32 side) {
    const float FEED = 0.035f, KILL = 0.0635f, DIFFUSION = 0.09f, DT = 1.4f;
    u32 at[3] = {thread_x(), thread_y(), thread_z()};
    if (at[0] >= side || at[1] >= side || at[2] >= side) return;
    u32 i = (at[2] * side + at[1]) * side + at[0];
    float2 here = cells[i], inflow = make_float2(0, 0);
    for (u32 axis = 0, stride = 1; axis < 3; axis++, stride *= side) {
        float2 before = cells[at[axis] > 0 ? i - stride : i], after = cells[at[axis] + 1 < side ? i + stride : i];
        inflow.x += before.x + after.x - 2 * here.x;
        inflow.y += before.y + after.y - 2 * here.y;
    }
    float eaten = here.x * here.y * here.y;
    float food = here.x + DT * (DIFFUSION * inflow.x - eaten + FEED * (1 - here.x));
    float coral = here.y + DT * (0.5f * DIFFUSION * inflow.y + eaten - (FEED + KILL) * here.y);
    // Traces are dropped, because denormal numbers are slow where this runs on a CPU.
    next[i] = make_float2(food, coral > 1e-9f ? coral : 0);
}

// Fills an RG32F volume with the coral, and with the frame's number for the reader to check.
KERNEL field_write(const float2* cells, u64 surface, u32 side, u32 frame) {
    u32 x = thread_x(), y = thread_y(), z = thread_z();
    if (x >= side || y >= side || z >= side) return;
    surf3Dwrite(make_float2(cells[(z * side + y) * side + x].y, frame), surface, x * sizeof(float2), y, z);
}
