// Tensor copies, clusters and dependent launches, for sm_90 and later. Each wait gives up in the end,
// so that a card which counts bytes otherwise than we expect gives a wrong result and does not hang.
#include <cooperative_groups.h>
#include <cuda.h>

namespace cg = cooperative_groups;
typedef unsigned u32;
typedef unsigned short u16;

#define KERNEL extern "C" __global__ void
#define PTX asm volatile

enum { SPAN = 8192, UNTOUCHED = 0x5a5a5a5a, PATIENCE = 1 << 16 };

static __device__ u32 shared_address(const void *p) { return __cvta_generic_to_shared(p); }

static __device__ u32 in_rank(u32 addr, u32 rank) {
  PTX("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(addr) : "r"(rank));
  return addr;
}

// Sets an mbarrier up, and has its first phase wait for some bytes.
static __device__ void expect(u32 barrier, u32 bytes) {
  PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
      :: "r"(barrier), "r"(bytes) : "memory");
}

static __device__ bool wait(u32 barrier, u32 parity = 0) {
  u32 passed = 0;
#pragma unroll 1
  for (int i = 0; i < PATIENCE && !passed; i++) {
    PTX("{ .reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(passed) : "r"(barrier), "r"(parity) : "memory");
  }
  return passed;
}

static __device__ void fence_proxy() { PTX("fence.proxy.async;" ::: "memory"); }

struct Request {
  u32 rank;
  enum { TILED, IM2COL, GATHER } mode;
  int at[5];
  u32 offsets[3];
  u32 start, bytes;  // where the box lies in the span, and what it delivers
  u32 ranks;         // the blocks that get it; more than one is a multicast
  u32 operation;     // 0 stores, and the rest reduce
};

#define AT1 "{%3}"
#define AT2 "{%3, %4}"
#define AT3 "{%3, %4, %5}"
#define AT4 "{%3, %4, %5, %6}"
#define AT5 "{%3, %4, %5, %6, %7}"
#define OPERANDS :: "r"(box), "l"(map), "r"(barrier), "r"(r.at[0]), "r"(r.at[1]), "r"(r.at[2]), "r"(r.at[3]), "r"(r.at[4]), \
  "h"((u16)r.offsets[0]), "h"((u16)r.offsets[1]), "h"((u16)r.offsets[2]), "h"((u16)r.ranks) : "memory"

#define LOAD_TO(n, mode, cast, rest) PTX("cp.async.bulk.tensor." #n "d.shared::cluster.global" mode \
  ".mbarrier::complete_tx::bytes" cast " [%0], [%1, " AT##n "], [%2]" rest ";" OPERANDS)
#define LOAD(n, mode, rest) \
  if (r.rank == n) { if (multicast) LOAD_TO(n, mode, ".multicast::cluster", rest ", %11"); else LOAD_TO(n, mode, "", rest); }

static __device__ __forceinline__ void load(u32 box, const CUtensorMap *map, u32 barrier, const Request &r) {
  bool multicast = __popc(r.ranks) > 1;
  if (!multicast) box = in_rank(box, __ffs(r.ranks) - 1), barrier = in_rank(barrier, __ffs(r.ranks) - 1);
  if (r.mode == Request::GATHER) {
#if __CUDA_ARCH__ >= 1000
    PTX("cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes [%0], [%1, " AT5 "], [%2];" OPERANDS);
#endif
  } else if (r.mode == Request::IM2COL) {
    LOAD(3, ".im2col", ", {%8}") LOAD(4, ".im2col", ", {%8, %9}") LOAD(5, ".im2col", ", {%8, %9, %10}")
  } else {
    LOAD(1, "", "") LOAD(2, "", "") LOAD(3, "", "") LOAD(4, "", "") LOAD(5, "", "")
  }
}

// The block of rank 0 loads one box. Each block then gives its whole span, and then two words:
// zeros if the expected bytes arrived, or else its mbarrier, which shows how many did.
static __device__ __forceinline__ void load_and_show(const CUtensorMap *map, const Request &r, u32 *out) {
  __shared__ __align__(1024) u32 span[SPAN / 4];
  __shared__ __align__(8) unsigned long long arrived;
  cg::cluster_group cluster = cg::this_cluster();
  u32 barrier = shared_address(&arrived);
  for (int i = threadIdx.x; i < SPAN / 4; i += blockDim.x) span[i] = UNTOUCHED;
  if (threadIdx.x == 0) expect(barrier, (r.ranks >> cluster.block_rank() & 1) * r.bytes);
  fence_proxy();
  cluster.sync();
  if (threadIdx.x == 0 && cluster.block_rank() == 0) load(shared_address(span) + r.start, map, barrier, r);
  bool passed = wait(barrier);
  __nanosleep(10000);  // Any bytes beyond those expected should land while the block still lives.
  out += blockIdx.x * (SPAN / 4 + 2);
  for (int i = threadIdx.x; i < SPAN / 4; i += blockDim.x) out[i] = span[i];
  unsigned long long state = 0;
  if (!passed) state = *(volatile unsigned long long *)&arrived;
  if (threadIdx.x == 0) *(unsigned long long *)&out[SPAN / 4] = state;
  cluster.sync();
}

KERNEL tensor_load(const __grid_constant__ CUtensorMap map, Request r, u32 *out) { load_and_show(&map, r, out); }

// Copies a map to global memory with another tensor's address, as grouped products do, and loads through the copy.
KERNEL tensor_edit(const __grid_constant__ CUtensorMap map, Request r, u32 *out, CUtensorMap *copy, void *tensor) {
  if (threadIdx.x < sizeof map / 8) {
    ((void **)copy)[threadIdx.x] = threadIdx.x == 0 ? tensor : ((void *const *)&map)[threadIdx.x];
    PTX("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
  }
  __syncthreads();
  PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(copy) : "memory");
  load_and_show(copy, r, out);
}

#define SEND(n, instruction, modes) \
  if (r.rank == n) PTX(instruction ".async.bulk.tensor." #n "d.global.shared::cta" modes ".bulk_group [%1, " AT##n "], [%0];" OPERANDS);
#define REDUCE(number, name) if (r.operation == number) { SEND(1, "cp.reduce", name) SEND(3, "cp.reduce", name) }

KERNEL tensor_store(const __grid_constant__ CUtensorMap parameter, Request r, const u32 *in) {
  __shared__ __align__(1024) u32 span[SPAN / 4];
  for (int i = threadIdx.x; i < SPAN / 4; i += blockDim.x) span[i] = in[i];
  fence_proxy();
  __syncthreads();
  if (threadIdx.x != 0) return;
  u32 box = shared_address(span) + r.start, barrier = 0;
  const CUtensorMap *map = &parameter;
  if (r.mode == Request::IM2COL) {
    SEND(3, "cp", ".im2col_no_offs") SEND(4, "cp", ".im2col_no_offs") SEND(5, "cp", ".im2col_no_offs")
  } else if (r.operation == 0) {
    SEND(1, "cp", "") SEND(2, "cp", "") SEND(3, "cp", "") SEND(4, "cp", "") SEND(5, "cp", "")
  }
  REDUCE(1, ".add") REDUCE(2, ".min") REDUCE(3, ".max") REDUCE(4, ".xor") REDUCE(5, ".inc")
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

static __device__ u32 block_index() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }

#define SPECIAL(name) PTX("mov.u32 %0, %%" name ";" : "=r"(*out++));
#define XYZ(name) SPECIAL(name ".x") SPECIAL(name ".y") SPECIAL(name ".z")

KERNEL cluster_registers(u32 *out) {
  out += 14 * block_index();
  XYZ("clusterid") XYZ("nclusterid") XYZ("cluster_ctaid") XYZ("cluster_nctaid")
  SPECIAL("cluster_ctarank") SPECIAL("cluster_nctarank")
}

enum { THREADS = 64, WAYS = 8 };

// Each thread's input reaches the next block of its cluster in every way that there is.
KERNEL cluster_exchange(const u32 *in, u32 *out) {
  __shared__ __align__(16) u32 own[THREADS], got[WAYS][THREADS];
  __shared__ __align__(8) unsigned long long sent, greeted;
  cg::cluster_group cluster = cg::this_cluster();
  u32 t = threadIdx.x, size = cluster.num_blocks(), rank = cluster.block_rank();
  u32 next = (rank + 1) % size, before = (rank + size - 1) % size, x = in[blockIdx.x * THREADS + t];
  own[t] = x;
  for (int way = 0; way < WAYS; way++) got[way][t] = 1;
  if (t == 0) {
    expect(shared_address(&sent), 5 * sizeof own);
    PTX("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(&greeted)), "r"((u32)THREADS) : "memory");
  }
  fence_proxy();
  cluster.sync();

  auto there = [&](void *p) { return in_rank(shared_address(p), next); };
  got[0][t] = cluster.map_shared_rank(own, before)[t];
  cluster.map_shared_rank(got[1], next)[t] = x;
  atomicAdd(cluster.map_shared_rank(&got[2][t], next), x);
  PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(there(&greeted)) : "memory");
  PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
      :: "r"(there(&got[3][t])), "r"(x), "r"(there(&sent)) : "memory");
  PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
      :: "r"(there(&got[4][t])), "r"(x), "r"(there(&sent)) : "memory");
  if (t == 0) {
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
        :: "r"(there(got[5])), "r"(shared_address(own)), "r"(there(&sent)) : "memory");
    PTX("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32 [%0], [%1], 256, [%2];"
        :: "r"(there(got[6])), "r"(shared_address(own)), "r"(there(&sent)) : "memory");
  }
  if (t == 0 && rank == 0) {  // Every block gets this one's input.
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], %3;"
        :: "r"(shared_address(got[7])), "l"(in + blockIdx.x * THREADS), "r"(shared_address(&sent)),
           "h"((u16)((1 << size) - 1)) : "memory");
  }
  bool passed = wait(shared_address(&greeted)) && wait(shared_address(&sent));
  for (int way = 0; way < WAYS; way++) out[(blockIdx.x * WAYS + way) * THREADS + t] = passed ? got[way][t] : 0;
  cluster.sync();
}

// Counts each block of the grid once, whether it runs or another cancels it and takes its work over.
KERNEL cluster_steal(u32 *counts) {
  u32 block = block_index();
#if __CUDA_ARCH__ >= 1000
  __shared__ uint4 answer;
  __shared__ __align__(8) unsigned long long answered;
  u32 barrier = shared_address(&answered);
  PTX("mbarrier.init.shared.b64 [%0], 1;" :: "r"(barrier) : "memory");
  for (u32 parity = 0;; parity ^= 1) {
    fence_proxy();
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%1], 16;"
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
        :: "r"(shared_address(&answer)), "r"(barrier) : "memory");
    if (!wait(barrier, parity)) break;
    u32 cancelled, x, y, z;
    PTX("{ .reg .pred p; .reg .b128 r; ld.shared.b128 r, [%4]; clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r;"
        "selp.u32 %0, 1, 0, p; clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%1, %2, %3, _}, r; }"
        : "=r"(cancelled), "=r"(x), "=r"(y), "=r"(z) : "r"(shared_address(&answer)) : "memory");
    if (!cancelled) break;
    atomicAdd(&counts[block], 1);
    block = x + gridDim.x * (y + gridDim.y * z);
  }
#endif
  atomicAdd(&counts[block], 1);
}

// One link of a chain, which lets the next start before it has even waited for the last.
KERNEL dependent_step(const u32 *in, u32 *out) {
  u32 i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
  PTX("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
  out[i] = 3 * __ldcg(&in[n - 1 - i]) + 1;
}
