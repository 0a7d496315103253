// For each object id, its pixels, depth and redness. No present example uses this, but
// scripts/check-release runs the released `sensors`, and the test driver finds its kernel here.
#include "common.cuh"

struct Totals { u32 pixels, depth_thousandths, red; };

KERNEL measure(const uchar4* color, const float* depth, const u32* ids, u32 count, Totals* totals) {
    u32 i = thread_x();
    if (i >= count) return;
    Totals* object = totals + ids[i];
    atomicAdd(&object->pixels, 1u);
    atomicAdd(&object->depth_thousandths, (u32)(1000.0f * depth[i] + 0.5f));
    atomicAdd(&object->red, (u32)color[i].x);
}
