// Types and helpers for every kernel. NVRTC has no standard headers.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__

INLINE u32 thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u32 thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
INLINE u32 thread_z() { return blockIdx.z * blockDim.z + threadIdx.z; }

// As `Number` in src/convert/job.rs.
enum Number : u32 { UNSIGNED, SIGNED, HALF, BFLOAT, FLOAT };

// NVRTC has no cuda_fp16.h. The test driver has its own forms of these.
#ifdef __CUDACC__
INLINE float half_to_float(u16 bits) { float value; asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits)); return value; }
INLINE u16 float_to_half(float value) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); return bits; }
#endif
