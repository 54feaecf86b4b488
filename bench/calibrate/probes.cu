// Microbenchmarks. Each ends by itself, and those that time themselves leave their cycles in out[0].
typedef unsigned long long u64;

constexpr int LINE = 128 / sizeof(u64);

// Joins the lines of a buffer in one cycle, of which line k * step is the k'th.
extern "C" __global__ void join(u64 *buffer, unsigned lines, unsigned step) {
  u64 k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= lines) return;
  unsigned line = k * step % lines;
  buffer[(u64)line * LINE] = (u64)(buffer + (u64)((line + step) % lines) * LINE);
}

__device__ u64 follow(u64 p) {
  asm volatile("ld.global.u64 %0, [%0];" : "+l"(p));
  return p;
}

// One block reads the whole cycle twice, which leaves the caches as an endless
// chase would. One thread then chases pointers from its start.
extern "C" __global__ void chase(const u64 *buffer, unsigned lines, unsigned step, int steps, u64 *out) {
  u64 sum = 0;
  for (int lap = 0; lap < 2; lap++) {
    unsigned line = (u64)threadIdx.x * step % lines, hop = (u64)blockDim.x * step % lines;
    for (unsigned k = threadIdx.x; k < lines; k += blockDim.x) {
      sum += follow((u64)(buffer + (u64)line * LINE));
      line += hop;
      if (line >= lines) line -= lines;
    }
    if (__syncthreads_or(sum == 1)) return;
  }
  if (threadIdx.x != 0) return;
  u64 p = (u64)buffer, start = clock64();
#pragma unroll 1
  for (int i = 0; i < steps; i += 32)
#pragma unroll
    for (int j = 0; j < 32; j++) p = follow(p);
  if (p != 1) out[0] = clock64() - start;
}

// Times `rounds` of 256 operations a thread, in `Chains` independent chains.
template <int Chains, class T, class Op>
__device__ void timed(int rounds, u64 *out, T first, Op op) {
  T x[Chains];
  for (int c = 0; c < Chains; c++) x[c] = first + (T)((c + 1) * threadIdx.x);
  // Past the barrier, thread 0 may be the last to be scheduled.
  u64 start = clock64();
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < rounds; i++)
#pragma unroll
    for (int j = 0; j < 256; j++) x[j % Chains] = op(x[j % Chains], j);
  for (int c = 1; c < Chains; c++) x[0] += x[c];
  if (__syncthreads_or(x[0] == (T)12345)) out[1] = 1;
  if (threadIdx.x == 0) out[0] = clock64() - start;
}

#define PROBE(name, chains, T, instruction, ...) \
  extern "C" __global__ void __launch_bounds__(512) name(int rounds, int zero, u64 *out) { \
    timed<chains>(rounds, out, (T)zero, [=](T x, int) { \
      asm volatile(instruction : __VA_ARGS__); \
      return x; \
    }); \
  }

PROBE(fp32_rate, 8, float, "fma.rn.f32 %0, %0, %0, %0;", "+f"(x))
PROBE(imad_rate, 8, int, "mad.lo.s32 %0, %0, %0, %0;", "+r"(x))
PROBE(alu_rate, 8, int, "prmt.b32 %0, %0, %0, %0;", "+r"(x))
PROBE(fp64_rate, 8, double, "fma.rn.f64 %0, %0, %0, %0;", "+d"(x))
PROBE(xu_rate, 8, float, "ex2.approx.ftz.f32 %0, %0;", "+f"(x))
PROBE(fp64_chain, 1, double, "fma.rn.f64 %0, %0, %0, %0;", "+d"(x))
PROBE(xu_chain, 1, float, "ex2.approx.ftz.f32 %0, %0;", "+f"(x))

extern "C" __global__ void shared_chain(int rounds, int zero, u64 *out) {
  __shared__ unsigned self;
  self = __cvta_generic_to_shared(&self) + zero;
  timed<1>(rounds, out, self, [](unsigned p, int) {
    asm volatile("ld.shared.u32 %0, [%0];" : "+r"(p));
    return p;
  });
}

// A product of 16 x 8 x 16 halves, added to floats or to halves.
extern "C" __global__ void __launch_bounds__(512) tensor_f32_rate(int rounds, int zero, u64 *out) {
  float d[4][3] = {};
  timed<4>(rounds, out, (float)zero, [&](float x, int j) {
    float *y = d[j % 4];
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                 : "+f"(x), "+f"(y[0]), "+f"(y[1]), "+f"(y[2]) : "r"(zero));
    return x;
  });
}

extern "C" __global__ void __launch_bounds__(512) tensor_f16_rate(int rounds, int zero, u64 *out) {
  int d[4] = {};
  timed<4>(rounds, out, zero, [&](int x, int j) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%2,%2,%2}, {%2,%2}, {%0,%1};"
                 : "+r"(x), "+r"(d[j % 4]) : "r"(zero));
    return x;
  });
}

// Loads of 4 bytes that hit in L1, with the lanes `stride` elements apart.
extern "C" __global__ void __launch_bounds__(512) strided(int rounds, int zero, int stride, const int *data, u64 *out) {
  const int *p = data + threadIdx.x % 32 * stride;
  timed<8>(rounds, out, zero, [&](int x, int j) {
    if (j % 8 == 0) p += zero;
    int y;
    asm volatile("ld.global.ca.s32 %0, [%1];" : "=r"(y) : "l"(p + j % 8 * 1024));
    return x ^ y;
  });
}

// The grid reads a buffer past L1, several times over. Each thread takes 4 quads at once.
extern "C" __global__ void stream(const uint4 *data, unsigned blocks, u64 *out) {
  const uint4 *p = data + (u64)(blockIdx.x % blocks) * 4 * blockDim.x + threadIdx.x;
  unsigned sum = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    uint4 v = __ldcg(p + i * blockDim.x);
    sum += v.x ^ v.y ^ v.z ^ v.w;
  }
  if (sum == 12345) out[1] = 1;
}

// As stream, but it writes back what it has read.
extern "C" __global__ void rewrite(uint4 *data, unsigned blocks, u64 *) {
  uint4 *p = data + (u64)(blockIdx.x % blocks) * 4 * blockDim.x + threadIdx.x, v[4];
  for (int i = 0; i < 4; i++) v[i] = __ldcg(p + i * blockDim.x);
  for (int i = 0; i < 4; i++) __stcg(p + i * blockDim.x, v[i]);
}

// As stream, but it only writes.
extern "C" __global__ void write_quads(uint4 *data, unsigned blocks, u64 *) {
  uint4 *p = data + (u64)(blockIdx.x % blocks) * 4 * blockDim.x + threadIdx.x;
  for (int i = 0; i < 4; i++) p[i * blockDim.x] = uint4{};
}

// As stream, but it writes one byte of each sector.
extern "C" __global__ void write_bytes(char *data, unsigned blocks, u64 *) {
  char *p = data + ((u64)(blockIdx.x % blocks) * 2 * blockDim.x + threadIdx.x) * 32;
  for (int i = 0; i < 2; i++) p[i * blockDim.x * 32] = 1;
}

// As stream, but it reads one word of each line, and comes back for the lines' neighbours a quarter of a lap later.
extern "C" __global__ void hop(const unsigned *data, unsigned blocks, u64 *out) {
  u64 lines = (u64)blocks * blockDim.x / 2, k = (u64)(blockIdx.x % blocks) * blockDim.x / 2 + threadIdx.x;
  if (threadIdx.x >= blockDim.x / 2) return;
  unsigned quarter = k >= lines / 2 ? 2 + (k >= lines / 4 * 3) : k >= lines / 4;
  u64 line = (k - quarter * (lines / 4)) * 4 + quarter;
  if (__ldcg(data + line * 32) == 12345) out[1] = 1;
}

// The lanes add to words that are `stride` apart, 16 times each. The warps take some lines in turn.
template <class T>
__device__ void add_to(T *words, int stride, int lines) {
  words += threadIdx.x / 32 % lines * 32;
  for (int i = 0; i < 16; i++) atomicAdd(words + threadIdx.x % 32 * stride, (T)1);
}

extern "C" __global__ void add_integers(int *words, int stride, int lines) { add_to(words, stride, lines); }
extern "C" __global__ void add_floats(float *words, int stride, int lines) { add_to(words, stride, lines); }

// Shared memory adds floats in a loop. Here each thread has a word of its own, so one try is enough.
extern "C" __global__ void __launch_bounds__(1024) shared_floats(int rounds, int zero, u64 *out) {
  __shared__ float words[1024];
  words[threadIdx.x] = 0;
  u64 start = clock64();
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < rounds * 256; i++) atomicAdd(words + threadIdx.x + zero, 1.0f);
  __syncthreads();
  if (threadIdx.x == 0) out[0] = clock64() - start;
}

extern "C" __global__ void nothing() {}

// A kernel so small that launching it is most of its time.
extern "C" __global__ void scale(const double *from, double *to) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i] * 0.25;
}

__device__ u64 nanoseconds() {
  u64 t;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
  return t;
}

// Counts the nanoseconds that some cycles take, into out[1].
extern "C" __global__ void count_cycles(int cycles, u64 *out) {
  u64 since = nanoseconds(), start = clock64(), passed;
  do passed = clock64() - start;
  while (passed < cycles);
  out[1] = nanoseconds() - since;
  out[0] = passed;
}
