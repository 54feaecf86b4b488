// Lanes of one warp that part and meet again. Each thread checks its own result,
// in blocks of 128 threads, with zeroed scratch of a word for each thread and one more.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int *right, int *scratch)

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int lane() { return threadIdx.x % 32; }

KERNEL(shuffle_across_branches) {
  int t = threadIdx.x, got;
  if (t & 1) {
    got = __shfl_xor_sync(~0u, 3 * t, 1);
    scratch[element()] = 1;
  } else {
    scratch[element()] = 2;
    got = __shfl_xor_sync(~0u, 5 * t, 1);
  }
  right[element()] = got == (t ^ 1) * (t & 1 ? 5 : 3);
}

KERNEL(vote_across_branches) {
  unsigned got, want = 0;
  if (lane() % 3) {
    scratch[element()] = 1;
    got = __ballot_sync(~0u, lane() < 8);
    atomicAdd(scratch + element(), 1);
  } else {
    got = __ballot_sync(~0u, lane() >= 16);
  }
  for (int i = 0; i < 32; i++) want |= unsigned(i % 3 ? i < 8 : i >= 16) << i;
  right[element()] = got == want;
}

KERNEL(tiles_in_uneven_loops) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int t = threadIdx.x, turns = t / 8 % 5 + 1, sum = 0;
  for (int i = 0; i < turns; i++) sum += cg::reduce(tile, t, cg::plus<int>()) + tile.any(lane() == 3) + tile.all(lane() < 16);
  right[element()] = sum == turns * (t / 8 * 64 + 28 + (lane() < 8) + (lane() < 16));
}

KERNEL(aggregated_atomics) {
  int earlier = 0;
  if (threadIdx.x % 3 == 0) {
    auto group = cg::coalesced_threads();
    int first = 0;
    if (group.thread_rank() == 0) first = atomicAdd(scratch, group.size());
    earlier = atomicAdd(scratch + 1 + group.shfl(first, 0) + group.thread_rank(), 1);
  }
  right[element()] = earlier == 0;
}

KERNEL(labelled_groups) {
  auto group = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), lane() % 5);
  right[element()] = cg::inclusive_scan(group, 1) == lane() / 5 + 1 && group.size() == (36 - lane() % 5) / 5;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(uneven_recursion) {
  int n = threadIdx.x % 11, want = 0;
  for (int i = 0, next = 1; i < n; i++) next += want, want = next - want;
  int got = fibonacci(n);
  right[element()] = __reduce_add_sync(~0u, 1) == 32 && got == want;
}

KERNEL(ticket_lock) {
  cuda::atomic_ref<int, cuda::thread_scope_device> next(scratch[0]), serving(scratch[1]);
  int ticket = next.fetch_add(1);
  while (serving.load(cuda::memory_order_acquire) != ticket) {
  }
  right[element()] = scratch[2]++ == ticket;
  serving.store(ticket + 1, cuda::memory_order_release);
}

KERNEL(lanes_take_turns) {
  __shared__ volatile int turn[128];
  int t = threadIdx.x;
  turn[t] = 0;
  __syncthreads();
  for (int i = 1; i <= 4; i++) {
    if (t % 2 == 0) turn[t] = i;
    while (turn[t ^ 1] != i) {
    }
    if (t % 2 == 1) turn[t] = i;
  }
  right[element()] = turn[t] == 4;
}

KERNEL(meet_after_some_exit) {
  const unsigned stay = 0xfffff;
  right[element()] = 1;
  if (lane() >= 20) return;
  unsigned peers = __match_any_sync(stay, lane() / 4);
  int sum = lane();
  for (int i = 0; i < lane() && scratch[i] == 0; i++) sum += i % 2 ? 0 : i;
  right[element()] = __shfl_sync(stay, sum, 19) == 109 && peers == 0xfu << lane() / 4 * 4;
}
