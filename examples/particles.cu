// Particles on circular orbits in a disc, which the orbits' different speeds wind into a spiral.
#include "common.cuh"

// `positions` hold x, y and the two components of velocity.
KERNEL advance(float4* positions, uchar4* colors, u32 count, float dt) {
    u32 i = thread_x();
    if (i >= count) return;
    float4 p = positions[i];
    // Leapfrog steps, in a field whose circular speed is 0.5 at every radius.
    p.x += 0.5f * dt * p.z, p.y += 0.5f * dt * p.w;
    float r2 = p.x * p.x + p.y * p.y, pull = -0.25f * dt / r2;
    p.z += pull * p.x, p.w += pull * p.y;
    p.x += 0.5f * dt * p.z, p.y += 0.5f * dt * p.w;
    positions[i] = p;
    float r = fminf(sqrtf(r2), 1.0f);
    colors[i] = make_uchar4(255 - 200 * r, 190 - 60 * r, 90 + 165 * r, 255);
}
