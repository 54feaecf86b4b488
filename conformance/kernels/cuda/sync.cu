// Threads that work together: within a warp, a block and the grid.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

using u32 = unsigned;
using u64 = unsigned long long;

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void warp_intrinsics(const u32 *in, u32 *out) {
  u32 x = in[element()], *o = out + 10 * element();
  o[0] = __shfl_sync(~0u, x, x % 32);
  o[1] = __shfl_up_sync(~0u, x, 3, 8);
  o[2] = __shfl_down_sync(~0u, x, 5, 16);
  o[3] = __shfl_xor_sync(~0u, x, 9);
  u32 odd = o[4] = __ballot_sync(~0u, x & 1);
  o[5] = __any_sync(~0u, x % 32 == 0) + 2 * __all_sync(~0u, x % 32 != 1);
  o[6] = __match_any_sync(~0u, x % 4);
  o[7] = __reduce_add_sync(~0u, x);
  if (x & 1) o[8] = __reduce_max_sync(odd, x);
  else o[8] = __shfl_sync(~odd, x, __ffs(~odd) - 1);
  o[9] = __syncthreads_count(x & 2);
}

// Each block reverses n words through dynamic shared memory.
extern "C" __global__ void reverse(int n, u32 *words) {
  extern __shared__ u32 staged[];
  words += blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = words[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) words[i] = staged[n - 1 - i];
}

// The results do not depend on the order in which threads arrive.
extern "C" __global__ void atomics(const u32 *in, u32 *words, u64 *wide, float *single, double *twice) {
  u32 x = in[element()];
  atomicAdd(&words[0], x);
  atomicSub(&words[1], x);
  atomicMax(&words[2], x);
  atomicMin((int *)&words[3], (int)x);
  atomicOr(&words[4], 1u << x % 31);
  atomicXor(&words[5], x);
  atomicInc(&words[6], 99);
  u32 seen = 0;
  for (u32 old; (old = atomicCAS(&words[8 + x % 8], seen, seen + x)) != seen;) seen = old;
  atomicAdd(&wide[0], (u64)x << 8);
  atomicMax(&wide[1], (u64)x * x);
  atomicAdd(single, x % 16);
  atomicAdd(twice, x);
}

// Lanes of one warp contend too, which needs independent thread scheduling.
extern "C" __global__ void spin_lock(const u32 *in, int *lock, volatile u32 *total) {
  if (threadIdx.x % 8) return;
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *total = *total + in[element()];
  __threadfence();
  atomicExch(lock, 0);
}

// Inclusive scan over the block's 128 threads.
__device__ u32 block_scan(u32 v) {
  __shared__ u32 s[128];
  for (int d = 1; d < 128; d *= 2) {
    s[threadIdx.x] = v;
    __syncthreads();
    if (threadIdx.x >= d) v += s[threadIdx.x - d];
    __syncthreads();
  }
  return v;
}

// A single-pass scan with decoupled look-back. A tile's state holds a flag
// above a sum: 1 for the tile's own, 2 for that of everything up to its end.
extern "C" __global__ void lookback_scan(const u32 *in, u32 *out, u32 *ticket, u64 *states) {
  __shared__ u32 tile, before;
  if (threadIdx.x == 0) tile = atomicAdd(ticket, 1);
  __syncthreads();
  int i = tile * 128 + threadIdx.x;
  u32 v = block_scan(in[i]);
  if (threadIdx.x == 127) {
    atomicExch(&states[tile], 1ull << 32 | v);
    u32 sum = 0;
    for (int t = (int)tile - 1; t >= 0; t--) {
      u64 state;
      while ((state = *(volatile u64 *)&states[t]) == 0) __nanosleep(20);
      sum += (u32)state;
      if (state >> 32 == 2) break;
    }
    atomicExch(&states[tile], 2ull << 32 | (u32)(sum + v));
    before = sum;
  }
  __syncthreads();
  out[i] = before + v;
}

// The block that finishes last adds up the others' sums. At most 128 blocks.
extern "C" __global__ void last_block(const u32 *in, volatile u32 *partial, u32 *finished, u32 *total) {
  __shared__ bool last;
  u32 sum = block_scan(in[element()]);
  if (threadIdx.x == 127) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!last) return;
  sum = block_scan(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0);
  if (threadIdx.x == 127) *total = sum;
}

// Warp 0 produces rows of 32 words and warp 1 adds them up, mirrored.
extern "C" __global__ void named_barriers(int rows, const u32 *in, u32 *out) {
  __shared__ u32 slot[32];
  u32 lane = threadIdx.x % 32, sum = 0;
  for (int r = 0; r < rows; r++) {
    if (threadIdx.x < 32) {
      slot[lane] = in[(blockIdx.x * rows + r) * 32 + lane];
      asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum = 3 * sum + slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  if (threadIdx.x >= 32) out[blockIdx.x * 32 + lane] = sum;
}

// Each round, every element takes in one that another block wrote.
extern "C" __global__ void grid_sync(int rounds, u32 *words) {
  auto grid = cooperative_groups::this_grid();
  int i = grid.thread_rank(), n = grid.size();
  for (int r = 0; r < rounds; r++) {
    u32 next = 3 * words[i] + words[(i + blockDim.x + 1) % n];
    grid.sync();
    words[i] = next;
    grid.sync();
  }
}

// Adds up mirrored tiles of 128 x 4 words, copying the next while it reads the last.
extern "C" __global__ void async_copy(int tiles, const uint4 *in, u32 *out) {
  __shared__ uint4 stage[2][128];
  in += blockIdx.x * tiles * 128 + threadIdx.x;
  __pipeline_memcpy_async(&stage[0][threadIdx.x], in, sizeof(uint4));
  __pipeline_commit();
  u32 sum = 0;
  for (int t = 0; t < tiles; t++) {
    if (t + 1 < tiles) __pipeline_memcpy_async(&stage[(t + 1) % 2][threadIdx.x], in + (t + 1) * 128, sizeof(uint4));
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    uint4 v = stage[t % 2][127 - threadIdx.x];
    sum += v.x + v.y + v.z + v.w;
    __syncthreads();
  }
  out[element()] = sum;
}
