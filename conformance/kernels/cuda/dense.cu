// Regular floating-point work: streams, stencils, matrices and attention.
#include <cfloat>

extern "C" __global__ void triad(int quads, float s, const float4 *__restrict__ b,
                                 const float4 *__restrict__ c, float4 *__restrict__ a) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
    float4 x = b[i], y = c[i];
    a[i] = make_float4(x.x + s * y.x, x.y + s * y.y, x.z + s * y.z, x.w + s * y.w);
  }
}

// One Jacobi step; the border keeps its values.
extern "C" __global__ void stencil(int n, const float *in, float *out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  int i = y * n + x;
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
    out[i] = in[i];
  else
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

// Blocks of 32 x 8 threads move tiles of 32 x 32.
extern "C" __global__ void transpose(int n, const float *in, float *out) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < n && y + j < n) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * n + x];
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < n && y + j < n) out[(y + j) * n + x] = tile[threadIdx.x][threadIdx.y + j];
}

// 256 threads compute a 64 x 64 tile of C, each 4 x 4 in registers. n is a multiple of 64.
extern "C" __global__ void __launch_bounds__(256)
    sgemm_registers(int n, const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ c) {
  constexpr int BM = 64, BK = 16, T = 4;
  __shared__ __align__(16) float as[BK][BM], bs[BK][BM];
  int t = threadIdx.x, tx = t % 16, ty = t / 16;
  a += blockIdx.y * BM * n, b += blockIdx.x * BM, c += blockIdx.y * BM * n + blockIdx.x * BM;
  float acc[T][T] = {};
  for (int k0 = 0; k0 < n; k0 += BK) {
    float4 v = *reinterpret_cast<const float4 *>(&a[t / 4 * n + k0 + t % 4 * 4]);
    as[t % 4 * 4 + 0][t / 4] = v.x;
    as[t % 4 * 4 + 1][t / 4] = v.y;
    as[t % 4 * 4 + 2][t / 4] = v.z;
    as[t % 4 * 4 + 3][t / 4] = v.w;
    *reinterpret_cast<float4 *>(&bs[ty][tx * 4]) = *reinterpret_cast<const float4 *>(&b[(k0 + ty) * n + tx * 4]);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < BK; k++)
      for (int i = 0; i < T; i++)
        for (int j = 0; j < T; j++) acc[i][j] += as[k][ty * T + i] * bs[k][tx * T + j];
    __syncthreads();
  }
  for (int i = 0; i < T; i++)
    for (int j = 0; j < T; j++) c[(ty * T + i) * n + tx * T + j] = acc[i][j];
}

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  return v;
}

extern "C" __global__ void dot(int n, const float *x, const float *y, float *total) {
  __shared__ float warps[32];
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) {
    sum = warp_sum(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(total, sum);
  }
}

// One warp a row.
extern "C" __global__ void softmax(int rows, int cols, const float *in, float *out) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  in += (size_t)row * cols, out += (size_t)row * cols;
  float top = -FLT_MAX, sum = 0;
  for (int i = lane; i < cols; i += 32) top = fmaxf(top, in[i]);
  top = warp_max(top);
  for (int i = lane; i < cols; i += 32) sum += out[i] = expf(in[i] - top);
  sum = warp_sum(sum);
  for (int i = lane; i < cols; i += 32) out[i] /= sum;
}

// softmax(Q K^T / sqrt(D)) V with a running maximum, one thread a query and 64
// threads a block. n is a multiple of 64.
extern "C" __global__ void attention(int n, const float *q, const float *k, const float *v, float *out) {
  constexpr int D = 32, KEYS = 32;
  __shared__ float ks[KEYS][D], vs[KEYS][D];
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float query[D], acc[D] = {}, top = -FLT_MAX, sum = 0;
  for (int d = 0; d < D; d++) query[d] = q[row * D + d] * rsqrtf(D);
  for (int base = 0; base < n; base += KEYS) {
    for (int i = threadIdx.x; i < KEYS * D; i += blockDim.x) {
      ks[i / D][i % D] = k[base * D + i];
      vs[i / D][i % D] = v[base * D + i];
    }
    __syncthreads();
#pragma unroll 1
    for (int j = 0; j < KEYS; j++) {
      float score = 0;
      for (int d = 0; d < D; d++) score += query[d] * ks[j][d];
      float next = fmaxf(top, score), keep = __expf(top - next), p = __expf(score - next);
      sum = sum * keep + p;
      for (int d = 0; d < D; d++) acc[d] = acc[d] * keep + p * vs[j][d];
      top = next;
    }
    __syncthreads();
  }
  for (int d = 0; d < D; d++) out[row * D + d] = acc[d] / sum;
}

__device__ float normal_cdf(float x) { return 0.5f * erfcf(-x * 0.70710678f); }

extern "C" __global__ void black_scholes(int n, float rate, float sigma, const float *price, const float *strike,
                                         const float *years, float *call) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float s = price[i], x = strike[i], t = years[i], spread = sigma * sqrtf(t);
  float d = (logf(s / x) + (rate + 0.5f * sigma * sigma) * t) / spread;
  call[i] = s * normal_cdf(d) - x * expf(-rate * t) * normal_cdf(d - spread);
}

struct Body {
  double x, y, z, mass;
};

// Softened gravity in FP64. Blocks have 128 threads, and n is a multiple of that.
extern "C" __global__ void nbody(int n, const Body *bodies, double *accel) {
  __shared__ Body tile[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Body me = bodies[i];
  double ax = 0, ay = 0, az = 0;
  for (int base = 0; base < n; base += 128) {
    tile[threadIdx.x] = bodies[base + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 128; j++) {
      double dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
      double inv = rsqrt(dx * dx + dy * dy + dz * dz + 0.01), f = tile[j].mass * inv * inv * inv;
      ax += f * dx, ay += f * dy, az += f * dz;
    }
    __syncthreads();
  }
  accel[3 * i] = ax, accel[3 * i + 1] = ay, accel[3 * i + 2] = az;
}
