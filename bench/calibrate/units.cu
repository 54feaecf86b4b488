// Microbenchmarks of branches, barriers, constants, the texture unit, and of what came with sm_90. Each ends by itself.
// Thread 0 of block 0 leaves the cycles of `steps` operations in out[0].
#include <cooperative_groups.h>

typedef unsigned long long u64;

template <class Step>
__device__ void timed(int steps, u64 *out, Step step) {
  unsigned x = 0;
  u64 start = clock64();
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < steps; i += 16)
#pragma unroll
    for (int j = 0; j < 16; j++) x = step(x, i + j);
  if (__syncthreads_or(x == 12345)) out[1] = 1;
  if (threadIdx.x == 0 && blockIdx.x == 0) out[0] = clock64() - start;
}

// In these x stays zero, which the compiler cannot know.
__constant__ unsigned zeros[64];

extern "C" __global__ void constant_rate(int steps, u64 *out) {
  timed(steps, out, [](unsigned x, int) { return zeros[x + threadIdx.x % 8]; });
}

extern "C" __global__ void barrier_chain(int steps, u64 *out) {
  timed(steps, out, [](unsigned x, int) {
    __syncthreads();
    return x;
  });
}

// The odd lanes go round twice as often as the even ones.
extern "C" __global__ void branch_chain(int steps, u64 *out) {
  timed(steps, out, [](unsigned x, int) {
#pragma unroll 1
    for (unsigned left = x + 2 + threadIdx.x % 2 * 2; left > 0; left--) x *= x;
    return x + zeros[0];
  });
}

// The textures hold zeros.
extern "C" __global__ void texel_chain(int steps, u64 *out, cudaTextureObject_t t) {
  timed(steps, out, [=](unsigned x, int) { return __float_as_uint(tex1Dfetch<float>(t, x)); });
}

extern "C" __global__ void texel_rate(int steps, u64 *out, cudaTextureObject_t t) {
  timed(steps, out, [=](unsigned x, int i) {
    return x + __float_as_uint(tex1Dfetch<float>(t, threadIdx.x % 32 + i % 32 * 32));
  });
}

extern "C" __global__ void sample_rate(int steps, u64 *out, cudaTextureObject_t t) {
  timed(steps, out, [=](unsigned x, int i) {
    return x + __float_as_uint(tex2D<float>(t, threadIdx.x % 32, __int_as_float(0x3f800000 + i)));
  });
}

extern "C" __global__ void wide_sample_rate(int steps, u64 *out, cudaTextureObject_t t) {
  timed(steps, out, [=](unsigned x, int i) {
    float4 v = tex2D<float4>(t, threadIdx.x % 32, __int_as_float(0x3f800000 + i));
    return x + __float_as_uint(v.x + v.y + v.z + v.w);
  });
}

#if __CUDA_ARCH__ >= 900
// Runs a probe on zeros in the other block of a cluster of two.
template <class Step>
__device__ void across(int steps, u64 *out, Step step) {
  __shared__ unsigned words[1024];
  auto cluster = cooperative_groups::this_cluster();
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) words[i] = 0;
  cluster.sync();
  unsigned peer;
  asm("mapa.shared::cluster.u32 %0, %1, 1;" : "=r"(peer) : "r"((unsigned)__cvta_generic_to_shared(words)));
  auto load = [=](unsigned offset) {
    unsigned word;
    asm volatile("ld.volatile.shared::cluster.u32 %0, [%1];" : "=r"(word) : "r"(peer + offset));
    return word;
  };
  if (blockIdx.x == 0) timed(steps, out, [=](unsigned x, int i) { return step(load, x, i); });
  cluster.sync();
}

extern "C" __global__ void __cluster_dims__(2) peer_chain(int steps, u64 *out) {
  across(steps, out, [](auto load, unsigned x, int) { return load(x); });
}

extern "C" __global__ void __cluster_dims__(2) peer_rate(int steps, u64 *out) {
  across(steps, out, [](auto load, unsigned x, int i) { return x + load(threadIdx.x % 32 * 4 + i % 16 * 128); });
}

// One thread copies 16 bytes from L2, and waits for them.
extern "C" __global__ void bulk_chain(int steps, u64 *out, const char *from) {
  __shared__ uint4 room;
  __shared__ u64 arrived;
  unsigned to = __cvta_generic_to_shared(&room), barrier = __cvta_generic_to_shared(&arrived);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  timed(steps, out, [=](unsigned x, int i) {
    asm volatile(
        "{ .reg .pred done;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;"
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%1], [%2], 16, [%0];"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %3;"
        "@!done bra again; }" ::"r"(barrier), "r"(to), "l"(from + i % 16 * 128), "r"(i & 1)
        : "memory");
    return x;
  });
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// One warpgroup waits for each of the narrowest products.
extern "C" __global__ void product_chain(int steps, u64 *out) {
  __shared__ __align__(128) unsigned b[64];
  if (threadIdx.x < 64) b[threadIdx.x] = 0;
  asm volatile("fence.proxy.async;" ::: "memory");
  const u64 secondCore = 128 / 16 << 16;
  u64 descriptor = (__cvta_generic_to_shared(b) & 0x3ffff) / 16 | secondCore;
  unsigned high = 0;
  timed(steps, out, [&](unsigned x, int) {
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0, %1}, {%3, %3, %3, %3}, %2, 1, 1, 1, 0;"
        "wgmma.commit_group.sync.aligned;"
        "wgmma.wait_group.sync.aligned 0;" : "+r"(x), "+r"(high) : "l"(descriptor), "r"(steps >> 31) : "memory");
    return x;
  });
}
#endif
