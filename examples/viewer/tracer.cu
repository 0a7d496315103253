// The viewer's progressive path tracer: spheres of glass, metal and paint under an evening sky.
#include "common.cuh"

struct Vec { float x, y, z; };
INLINE Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
INLINE Vec operator*(Vec a, float k) { return {a.x * k, a.y * k, a.z * k}; }
INLINE float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE Vec cross(Vec a, Vec b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
INLINE Vec unit(Vec a) { return a * rsqrtf(dot(a, a)); }

INLINE float uniform(u32& state) {
    state = state * 747796405u + 2891336453u;
    u32 word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return ((word >> 22) ^ word) / 4294967296.0f;
}

INLINE Vec on_sphere(u32& state) {
    float z = 2 * uniform(state) - 1, angle = 6.2831853f * uniform(state), r = sqrtf(1 - z * z);
    return {r * __cosf(angle), r * __sinf(angle), z};
}

enum Material { PAINT, METAL, GLASS, LAMP };
struct Sphere { Vec center; float radius; Vec color; Material material; };
const int SPHERES = 39;

// Three large ones, and small ones on a golden-angle spiral round them.
INLINE Sphere sphere(int i) {
    if (i == 0) return {{0, 1, 0}, 1, {1, 1, 1}, GLASS};
    if (i == 1) return {{2.1f, 1, -0.7f}, 1, {0.95f, 0.72f, 0.4f}, METAL};
    if (i == 2) return {{-2.1f, 1, -0.7f}, 1, {0.08f, 0.3f, 0.62f}, PAINT};
    float angle = 2.39996f * i, distance = 3.3f + 0.075f * i, radius = 0.22f + 0.05f * (i % 4);
    Vec color = {0.55f + 0.42f * __cosf(i), 0.55f + 0.42f * __cosf(i + 2.1f), 0.55f + 0.42f * __cosf(i + 4.2f)};
    Material material = i % 5 == 0 ? LAMP : i % 3 == 0 ? METAL : PAINT;
    return {{distance * __cosf(angle), radius, distance * __sinf(angle) - 0.4f}, radius, color, material};
}

INLINE Vec sky(Vec direction) {
    float up = sqrtf(fmaxf(direction.y, 0.0f)), sun = fmaxf(dot(direction, unit({-0.7f, 0.5f, 0.45f})), 0.0f);
    return Vec{0.75f, 0.42f, 0.3f} * (1 - up) + Vec{0.06f, 0.13f, 0.36f} * up + Vec{14, 11, 8} * __powf(sun, 60.0f);
}

INLINE Vec bounce(Material material, Vec direction, Vec normal, u32& state) {
    float facing = dot(direction, normal);
    Vec mirrored = direction - normal * (2 * facing);
    if (material == PAINT) return unit(normal + on_sphere(state) * 0.999f);
    if (material == METAL) return unit(mirrored + on_sphere(state) * 0.04f);
    float ratio = facing < 0 ? 1 / 1.5f : 1.5f, cosine = fabsf(facing), k = 1 - ratio * ratio * (1 - cosine * cosine);
    if (k < 0 || uniform(state) < 0.04f + 0.96f * __powf(1 - cosine, 5.0f)) return mirrored;
    return unit(direction * ratio + normal * ((facing < 0 ? 1 : -1) * (ratio * cosine - sqrtf(k))));
}

INLINE Vec radiance(Vec origin, Vec direction, u32& state) {
    Vec weight = {1, 1, 1};
    for (int depth = 0; depth < 8; depth++) {
        float nearest = direction.y < 0 ? -origin.y / direction.y : 1e9f;
        Sphere hit = {};
#pragma unroll
        for (int i = 0; i < SPHERES; i++) {
            Sphere candidate = sphere(i);
            Vec to = candidate.center - origin;
            float along = dot(to, direction), square = along * along - dot(to, to) + candidate.radius * candidate.radius;
            if (square < 0) continue;
            float half = sqrtf(square), distance = along - half > 1e-3f ? along - half : along + half;
            if (distance > 1e-3f && distance < nearest) nearest = distance, hit = candidate;
        }
        if (nearest > 1e4f) return weight * sky(direction);
        origin = origin + direction * nearest;
        Vec normal = {0, 1, 0};
        if (hit.radius > 0) {
            normal = unit(origin - hit.center);
        } else {
            origin.y = 1e-4f;
            hit.color = Vec{1, 1, 1} * (((int)floorf(origin.x) + (int)floorf(origin.z)) & 1 ? 0.5f : 0.22f);
        }
        if (hit.material == LAMP) return weight * hit.color * 5;
        weight = weight * hit.color;
        direction = bounce(hit.material, direction, normal, state);
    }
    return {0, 0, 0};
}

struct Camera { float pan_x, pan_y, distance; };

INLINE u8 display(float light) { return 255 * __powf(1 - __expf(-1.5f * light), 1 / 2.2f) + 0.5f; }

// Adds `samples` paths a pixel to the `before` in `sums`, and writes the picture so far, bottom row first.
KERNEL trace(float4* sums, uchar4* pixels, u32 width, u32 height, Camera camera, u32 before, u32 samples) {
    u32 column = thread_x(), row = thread_y(), index = row * width + column;
    if (column >= width || row >= height) return;
    Vec target = {camera.pan_x, 0.7f + camera.pan_y, 0}, forward = unit({0, -0.27f, -1});
    Vec eye = target - forward * camera.distance, right = {1, 0, 0}, up = cross(right, forward);
    eye.y = fmaxf(eye.y, 0.05f);
    Vec sum = before ? Vec{sums[index].x, sums[index].y, sums[index].z} : Vec{0, 0, 0};
    u32 state = index * 9781u + before * 2654435761u;
    for (u32 i = 0; i < samples; i++) {
        uniform(state);
        float x = (column + uniform(state) - 0.5f * width) / height, y = (row + uniform(state) - 0.5f * height) / height;
        sum = sum + radiance(eye, unit(forward * 1.6f + right * x + up * y), state);
    }
    sums[index] = make_float4(sum.x, sum.y, sum.z, 0);
    Vec mean = sum * (1.0f / (before + samples));
    pixels[index] = make_uchar4(display(mean.x), display(mean.y), display(mean.z), 255);
}
