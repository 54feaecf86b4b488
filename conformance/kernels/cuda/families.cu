// One loop for each family of instructions, to show how fast a device runs it.
// Blocks have 256 threads, and all compute the same values.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int THREADS = 256;
using u32 = unsigned;
using u64 = unsigned long long;

// Passes four values a thread through step, each with its neighbour, 4 * rounds times.
template <class T, class Step> __device__ void chain(int rounds, const T *in, T *out, Step step) {
  in += threadIdx.x, out += blockIdx.x * 4 * THREADS + threadIdx.x;
  T a = in[0], b = in[THREADS], c = in[2 * THREADS], d = in[3 * THREADS];
#pragma unroll 1
  for (int r = 0; r < rounds; r++) {
#pragma unroll
    for (int i = 0; i < 4; i++) a = step(a, b), b = step(b, c), c = step(c, d), d = step(d, a);
  }
  out[0] = a, out[THREADS] = b, out[2 * THREADS] = c, out[3 * THREADS] = d;
}

#define FAMILY(name, T, ...)                                                  \
  extern "C" __global__ void family_##name(int rounds, const T *in, T *out) { \
    chain(rounds, in, out, [=](T x, T y) -> T { __VA_ARGS__; });              \
  }

FAMILY(integer, u32, return (x + y) ^ __funnelshift_l(y, y, 7))
FAMILY(multiply, u32, return x * 1664525u + y)
FAMILY(integer64, u64, return x * 6364136223846793005ull + (y >> 29))
FAMILY(select, u32, return x < y ? y - x : min(x, ~y) + 12345)
FAMILY(divide, u32, return x / (y % 65536 + 1) + x * 69069u + y)
FAMILY(bits, u32, return __brev(x) + __popc(y) + __clz(x) + __byte_perm(x, y, 0x2750))
FAMILY(dp4a, u32, return __dp4a(x, y, x))

// The logistic map keeps floating-point values moving, and between 0 and 1.
FAMILY(fp32, float, return fmaf(fmaf(-x, x, x), 3.75f, y * 0.03125f))
FAMILY(fp64, double, return fma(fma(-x, x, x), 3.75, y * 0.03125))
FAMILY(half, half2,
       return __hfma2(__hfma2(-x, x, x), __float2half2_rn(3.75f), __hmul2(y, __float2half2_rn(0.03125f))))
FAMILY(bfloat, nv_bfloat162,
       return __hfma2(__hfma2(-x, x, x), __float2bfloat162_rn(3.75f), __hmul2(y, __float2bfloat162_rn(0.03125f))))
FAMILY(special, float, return __sinf(x) * 0.25f + __expf(-y) * rsqrtf(x + 1))
FAMILY(convert, u32, return __float2uint_rz(__uint2float_rn(x) * 0.75f) + y)

FAMILY(shuffle, u32, return __shfl_xor_sync(~0u, x, 5) + __shfl_down_sync(~0u, y, 1))
FAMILY(vote, u32, return __ballot_sync(~0u, x < y) + x + y)

// The loop's trip count differs between the lanes of a warp.
FAMILY(branch, u32, _Pragma("unroll 1") for (u32 i = y >> 30; i > 0; i--) x = x * 5 + 1; return x + y)

FAMILY(global, u32, return x + static_cast<const volatile u32 *>(in)[threadIdx.x] + y)
FAMILY(gather, u32, return x + in[y >> 22] + y)

__constant__ u32 primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
FAMILY(constant, u32, return x * primes[y >> 29] + y)

extern "C" __global__ void family_shared(int rounds, const u32 *in, u32 *out) {
  __shared__ u32 cells[THREADS];
  volatile u32 *mine = &cells[threadIdx.x];
  *mine = 0;
  chain(rounds, in, out, [=](u32 x, u32 y) {
    u32 old = *mine;
    *mine = x;
    return old + y;
  });
}

extern "C" __global__ void family_local(int rounds, const u32 *in, u32 *out) {
  u32 cells[16] = {};
  chain(rounds, in, out, [&](u32 x, u32 y) { return cells[y >> 28] += x + y; });
}

extern "C" __global__ void family_atomic(int rounds, const u32 *in, u32 *out) {
  __shared__ u32 cells[THREADS];
  cells[threadIdx.x] = 0;
  chain(rounds, in, out, [&](u32 x, u32 y) { return atomicAdd(&cells[threadIdx.x], x) + y; });
}

extern "C" __global__ void family_barrier(int rounds, const u32 *in, u32 *out) {
  __shared__ u32 cells[THREADS];
  chain(rounds, in, out, [&](u32 x, u32 y) {
    cells[threadIdx.x] = x;
    __syncthreads();
    x = cells[THREADS - 1 - threadIdx.x];
    __syncthreads();
    return x + y;
  });
}
