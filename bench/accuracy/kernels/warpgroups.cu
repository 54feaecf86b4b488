// Matrix products and attention with wgmma and bulk copies. The operands lie in memory tile by tile.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void __launch_bounds__(384)

typedef unsigned long long u64;

// A tile is 128 rows of 64 halves.
constexpr int TILE = 128 * 64 * sizeof(half);

// A ring has stages of two tiles in shared memory, which one thread fills and the other warpgroups use.
struct Ring {
  unsigned tiles, barriers;
  int stages;

  __device__ Ring(int stages) : stages(stages) {
    extern __shared__ __align__(1024) char room[];
    tiles = __cvta_generic_to_shared(room);
    barriers = tiles + stages * 2 * TILE;
    for (int stage = 0; threadIdx.x == 0 && stage < stages; stage++) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(full(stage)) : "memory");
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(empty(stage)), "r"(blockDim.x / 32 - 4) : "memory");
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
  }

  __device__ unsigned full(int turn) const { return barriers + turn % stages * 16; }
  __device__ unsigned empty(int turn) const { return full(turn) + 8; }
  __device__ unsigned tile(int turn, int which) const { return tiles + (turn % stages * 2 + which) * TILE; }

  __device__ void await(unsigned barrier, int turn) const {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 ::"r"(barrier), "r"(turn / stages % 2) : "memory");
  }

  __device__ void fill(int turn, const char *first, const char *second) const {
    if (turn >= stages) await(empty(turn), turn - stages);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full(turn)), "r"(2 * TILE) : "memory");
    for (int which = 0; which < 2; which++)
      asm volatile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                   ::"r"(tile(turn, which)), "l"(which ? second : first), "r"(TILE), "r"(full(turn)) : "memory");
  }

  __device__ void release(int turn) const {
    __syncwarp();
    if (threadIdx.x % 32 == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(empty(turn)) : "memory");
  }
};

// This describes 16 columns of a tile that is swizzled in rows of 128 bytes.
__device__ u64 columns(unsigned tile, int step) { return (tile + 32 * step) % (1 << 18) / 16 | 0x4000004000010000; }

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)
#define SUMS(d) SIXTEEN(d, 0), SIXTEEN(d, 16), SIXTEEN(d, 32), SIXTEEN(d, 48)
#define PRODUCT "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13," \
  "%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41," \
  "%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, "

template <int Adds>
__device__ void multiply(float (&d)[64], u64 a, u64 b) {
  asm volatile(PRODUCT "%64, %65, %66, 1, 1, 0, 0;" : SUMS(d) : "l"(a), "l"(b), "n"(Adds));
}

__device__ void multiply(float (&d)[64], const unsigned *a, u64 b) {
  asm volatile(PRODUCT "{%64,%65,%66,%67}, %68, 1, 1, 1, 0;" : SUMS(d) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

__device__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ void finish(float (&d)[64]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : SUMS(d)::"memory");
}

__device__ unsigned pack(float low, float high) {
  half2 pair = __floats2half2_rn(low, high);
  return *(unsigned *)&pair;
}

__device__ void store(unsigned *out, const float (&d)[64]) {
  int users = blockDim.x - 128;
  out += (size_t)(blockIdx.y * gridDim.x + blockIdx.x) * 32 * users + threadIdx.x - 128;
  for (int i = 0; i < 32; i++) out[i * users] = pack(d[2 * i], d[2 * i + 1]);
}

__device__ int warpgroup() { return __shfl_sync(~0u, threadIdx.x / 128, 0); }

// A block makes 128 x 128 of a product, over `depth` tiles.
KERNEL warpgroup_product(unsigned *out, const char *a, const char *b, int depth, int stages) {
  Ring ring(stages);
  int group = warpgroup();
  if (group == 0) {
    for (int k = 0; threadIdx.x == 0 && k < depth; k++)
      ring.fill(k, a + (size_t)(blockIdx.y * depth + k) * TILE, b + (size_t)(blockIdx.x * depth + k) * TILE);
    return;
  }
  float sums[64] = {};
  for (int k = 0; k < depth; k++) {
    ring.await(ring.full(k), k);
    begin();
    for (int step = 0; step < 4; step++)
      multiply<1>(sums, columns(ring.tile(k, 0) + (group - 1) * TILE / 2, step), columns(ring.tile(k, 1), step));
    finish(sums);
    ring.release(k);
  }
  store(out, sums);
}

// This turns scores into weights, and scales the sums so far to the rows' new greatest scores.
__device__ void weigh(float (&scores)[64], float (&sums)[64], float (&greatest)[2], float (&total)[2]) {
  for (int row = 0; row < 2; row++) {
    float most = greatest[row];
    for (int i = 0; i < 32; i++) most = fmaxf(most, scores[i / 2 * 4 + row * 2 + i % 2]);
    for (int lane = 1; lane <= 2; lane++) most = fmaxf(most, __shfl_xor_sync(~0u, most, lane));
    float scale = __expf(greatest[row] - most);
    greatest[row] = most;
    total[row] *= scale;
    for (int i = 0; i < 32; i++) {
      int at = i / 2 * 4 + row * 2 + i % 2;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(scores[at]) : "f"(scores[at] * 1.442695f - most * 1.442695f));
      total[row] += scores[at];
      sums[at] *= scale;
    }
  }
}

// Attention with heads of 128, over `length` times 128 keys. Each warpgroup but the first has 64 queries.
// A head's keys and values alternate in memory, and its first keys stand in for the queries.
KERNEL warpgroup_attention(unsigned *out, const char *heads, int length, int stages) {
  Ring ring(stages);
  int group = warpgroup();
  if (group == 0) {
    const char *head = heads + (size_t)blockIdx.y * length * 4 * TILE;
    for (int k = 0; threadIdx.x == 0 && k < 2 * length; k++) ring.fill(k, head + 2 * k * TILE, head + (2 * k + 1) * TILE);
    return;
  }
  float sums[64] = {}, scores[64] = {}, greatest[2] = {}, total[2] = {};
  for (int k = 0; k < 2 * length; k += 2) {
    ring.await(ring.full(k), k);
    unsigned queries = ring.tile(k, 0) + (group - 1) * TILE / 2;
    begin();
    multiply<0>(scores, columns(queries, 0), columns(ring.tile(k, 0), 0));
    for (int step = 1; step < 8; step++)
      multiply<1>(scores, columns(queries + step / 4 * TILE, step % 4), columns(ring.tile(k, step / 4), step % 4));
    finish(scores);
    ring.release(k);

    weigh(scores, sums, greatest, total);
    unsigned weights[32];
    for (int i = 0; i < 32; i++) weights[i] = pack(scores[2 * i], scores[2 * i + 1]);

    ring.await(ring.full(k + 1), k + 1);
    begin();
    for (int step = 0; step < 8; step++) multiply(sums, weights + 4 * step, columns(ring.tile(k + 1, step / 4), step % 4));
    finish(sums);
    ring.release(k + 1);
  }
  for (int i = 0; i < 64; i++) sums[i] = __fdividef(sums[i], total[i / 2 % 2]);
  store(out, sums);
}
