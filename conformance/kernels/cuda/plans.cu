// The kernels of randomly generated plans. Each updates n words of dst, for
// any launch shape, in a way that shows the order of launches and every
// argument. All are bounded by n.

using u32 = unsigned;
using u64 = unsigned long long;

__device__ u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ u32 thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ u32 block_rank() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

template <class F> __device__ void update(u32 n, u32 *dst, F f) {
  u32 threads = block_threads() * gridDim.x * gridDim.y * gridDim.z;
#pragma unroll 1
  for (u32 i = block_rank() * block_threads() + thread_rank(); i < n; i += threads) dst[i] = dst[i] * 33 + f(i);
}

__device__ u32 position() {
  return threadIdx.x + (threadIdx.y << 10) + (threadIdx.z << 20) + 3 * blockIdx.x + 5 * blockIdx.y + 7 * blockIdx.z;
}

extern "C" __global__ void mix(u32 n, u32 *dst, const u32 *src, u32 salt) {
  update(n, dst, [&](u32 i) { return (src[n - 1 - i] ^ salt) + position(); });
}

// Every thread of the grid leaves its mark.
extern "C" __global__ void census(u32 n, u32 *dst, u32 salt) { atomicAdd(&dst[thread_rank() % n], position() ^ salt); }

// The parameters need padding between them.
extern "C" __global__ void scalars(u32 n, u32 *dst, unsigned char a, u64 b, short c, u32 d) {
  update(n, dst, [&](u32 i) { return a + (u32)(b >> i % 33) + c * d; });
}

struct Table {
  u32 words[1000];
};

// A few hundred launches of this fill the program region with parameters.
extern "C" __global__ void wide(u32 n, u32 *dst, Table table) {
  update(n, dst, [&](u32 i) { return table.words[(999 + 337 * i) % 1000]; });
}

// Threads pass their rank to their mirror image, at the far end of the dynamic shared memory.
extern "C" __global__ void mirror(u32 n, u32 *dst, u32 salt) {
  extern __shared__ u32 cells[];
  u32 bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  u32 *last = cells + bytes / 4 - 1;
  *(last - thread_rank()) = thread_rank() * salt;
  __syncthreads();
  u32 seen = *(last - (block_threads() - 1 - thread_rank()));
  update(n, dst, [&](u32) { return seen + bytes; });
}

// Eight cells, spread over a stack array of WORDS.
template <u32 WORDS> __device__ void through_stack(u32 n, u32 *dst, u32 salt) {
  volatile u32 cells[WORDS];
  u32 first = salt % (WORDS / 8);
  update(n, dst, [&](u32 i) {
    for (u32 k = 0; k < 8; k++) cells[first + k * (WORDS / 8)] = i * k + salt;
    return cells[first + i % 8 * (WORDS / 8)];
  });
}

extern "C" __global__ void stack64(u32 n, u32 *dst, u32 salt) { through_stack<16>(n, dst, salt); }
extern "C" __global__ void stack1024(u32 n, u32 *dst, u32 salt) { through_stack<256>(n, dst, salt); }
extern "C" __global__ void stack4096(u32 n, u32 *dst, u32 salt) { through_stack<1024>(n, dst, salt); }

__constant__ u32 factors[4] = {3, 5, 7, 11};
__device__ u32 offsets[4] = {100, 200, 300, 400};

extern "C" __global__ void tables(u32 n, u32 *dst, u32 salt) {
  update(n, dst, [&](u32 i) { return factors[i % 4] * salt + offsets[i / 4 % 4]; });
}

// These fault on purpose.
extern "C" __global__ void store_at(u32 *dst, u64 offset) { *(u32 *)((char *)dst + offset) = 1; }
extern "C" __global__ void trap(u32 *, u64) { __trap(); }
