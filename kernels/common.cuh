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
