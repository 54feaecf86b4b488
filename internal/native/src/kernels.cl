// Line-for-line ports of the CUDA kernels of the same names.

kernel void saxpy(int n, float a, global const float *x, global float *y) {
  int i = get_global_id(0);
  if (i < n) y[i] = a * x[i] + y[i];
}

kernel void sgemm(int n, global const float *a, global const float *b, global float *c) {
  local float as[16][16], bs[16][16];
  int tx = get_local_id(0), ty = get_local_id(1), row = get_global_id(1), col = get_global_id(0);
  float sum = 0;
  for (int t = 0; t < n; t += 16) {
    as[ty][tx] = row < n && t + tx < n ? a[row * n + t + tx] : 0;
    bs[ty][tx] = col < n && t + ty < n ? b[(t + ty) * n + col] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) sum += as[ty][k] * bs[k][tx];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < n && col < n) c[row * n + col] = sum;
}

kernel void reduce(int n, global const float *x, global float *sums) {
  local float partial[256];
  int t = get_local_id(0), i = get_global_id(0);
  partial[t] = i < n ? x[i] : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int s = get_local_size(0) / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (t == 0) sums[get_group_id(0)] = partial[0];
}

kernel void mandelbrot(int n, float scale, int limit, global int *steps) {
  int px = get_global_id(0), py = get_global_id(1);
  if (px >= n || py >= n) return;
  float cx = px * scale - 2.0f, cy = py * scale - 1.5f, x = 0, y = 0;
  int i = 0;
  while (i < limit && x * x + y * y <= 4.0f) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
    i++;
  }
  steps[py * n + px] = i;
}

kernel void stencil(int n, global const float *in, global float *out) {
  int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
  if (x >= n || y >= n) return;
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
    out[i] = in[i];
  else
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

kernel void spmv(int rows, global const int *starts, global const int *columns, global const float *values,
                 global const float *x, global float *y) {
  int row = get_global_id(0);
  if (row >= rows) return;
  float sum = 0;
  for (int i = starts[row]; i < starts[row + 1]; i++) sum += values[i] * x[columns[i]];
  y[row] = sum;
}

kernel void collatz(int n, global int *steps) {
  int i = get_global_id(0);
  if (i >= n) return;
  int count = 0;
  for (ulong v = i + 1; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
  steps[i] = count;
}

kernel void histogram(int n, global const uchar *bytes, global uint *bins) {
  local uint mine[256];
  int t = get_local_id(0);
  mine[t] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) atomic_inc(&mine[bytes[i]]);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&bins[t], mine[t]);
}

kernel void triad(int quads, float s, global const float4 *restrict b, global const float4 *restrict c,
                  global float4 *restrict a) {
  for (int i = get_global_id(0); i < quads; i += get_global_size(0)) {
    float4 x = b[i], y = c[i];
    a[i] = (float4)(x.x + s * y.x, x.y + s * y.y, x.z + s * y.z, x.w + s * y.w);
  }
}

kernel void transpose(int n, global const float *in, global float *out) {
  local float tile[32][33];
  int tx = get_local_id(0), ty = get_local_id(1);
  int x = get_group_id(0) * 32 + tx, y = get_group_id(1) * 32 + ty;
  for (int j = 0; j < 32; j += 8)
    if (x < n && y + j < n) tile[ty + j][tx] = in[(y + j) * n + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  x = get_group_id(1) * 32 + tx, y = get_group_id(0) * 32 + ty;
  for (int j = 0; j < 32; j += 8)
    if (x < n && y + j < n) out[(y + j) * n + x] = tile[tx][ty + j];
}

kernel void sgemm_registers(int n, global const float *restrict a, global const float *restrict b,
                            global float *restrict c) {
  enum { BM = 64, BK = 16, T = 4 };
  local float as[BK][BM], bs[BK][BM];
  int t = get_local_id(0), tx = t % 16, ty = t / 16;
  a += get_group_id(1) * BM * n, b += get_group_id(0) * BM, c += get_group_id(1) * BM * n + get_group_id(0) * BM;
  float acc[T][T] = {};
  for (int k0 = 0; k0 < n; k0 += BK) {
    float4 v = vload4(0, &a[t / 4 * n + k0 + t % 4 * 4]);
    as[t % 4 * 4 + 0][t / 4] = v.x;
    as[t % 4 * 4 + 1][t / 4] = v.y;
    as[t % 4 * 4 + 2][t / 4] = v.z;
    as[t % 4 * 4 + 3][t / 4] = v.w;
    vstore4(vload4(0, &b[(k0 + ty) * n + tx * 4]), 0, &bs[ty][tx * 4]);
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < BK; k++)
      for (int i = 0; i < T; i++)
        for (int j = 0; j < T; j++) acc[i][j] += as[k][ty * T + i] * bs[k][tx * T + j];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int i = 0; i < T; i++)
    for (int j = 0; j < T; j++) c[(ty * T + i) * n + tx * T + j] = acc[i][j];
}

kernel void attention(int n, global const float *q, global const float *k, global const float *v,
                      global float *out) {
  enum { D = 32, KEYS = 32 };
  local float ks[KEYS][D], vs[KEYS][D];
  int row = get_global_id(0);
  float query[D], acc[D] = {}, top = -FLT_MAX, sum = 0;
  for (int d = 0; d < D; d++) query[d] = q[row * D + d] * rsqrt((float)D);
  for (int base = 0; base < n; base += KEYS) {
    for (int i = get_local_id(0); i < KEYS * D; i += get_local_size(0)) {
      ks[i / D][i % D] = k[base * D + i];
      vs[i / D][i % D] = v[base * D + i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (int j = 0; j < KEYS; j++) {
      float score = 0;
      for (int d = 0; d < D; d++) score += query[d] * ks[j][d];
      float next = fmax(top, score), keep = native_exp(top - next), p = native_exp(score - next);
      sum = sum * keep + p;
      for (int d = 0; d < D; d++) acc[d] = acc[d] * keep + p * vs[j][d];
      top = next;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int d = 0; d < D; d++) out[row * D + d] = acc[d] / sum;
}

float normal_cdf(float x) { return 0.5f * erfc(-x * 0.70710678f); }

kernel void black_scholes(int n, float rate, float sigma, global const float *price, global const float *strike,
                          global const float *years, global float *call) {
  int i = get_global_id(0);
  if (i >= n) return;
  float s = price[i], x = strike[i], t = years[i], spread = sigma * sqrt(t);
  float d = (log(s / x) + (rate + 0.5f * sigma * sigma) * t) / spread;
  call[i] = s * normal_cdf(d) - x * exp(-rate * t) * normal_cdf(d - spread);
}

typedef struct {
  double x, y, z, mass;
} Body;

kernel void nbody(int n, global const Body *bodies, global double *accel) {
  local Body tile[128];
  int i = get_global_id(0);
  Body me = bodies[i];
  double ax = 0, ay = 0, az = 0;
  for (int base = 0; base < n; base += 128) {
    tile[get_local_id(0)] = bodies[base + get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 128; j++) {
      double dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
      double inv = rsqrt(dx * dx + dy * dy + dz * dz + 0.01), f = tile[j].mass * inv * inv * inv;
      ax += f * dx, ay += f * dy, az += f * dz;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  accel[3 * i] = ax, accel[3 * i + 1] = ay, accel[3 * i + 2] = az;
}

#define ORDER(a, b, ascending)                \
  do {                                        \
    uint x = a, y = b;                        \
    if ((x > y) == (ascending)) a = y, b = x; \
  } while (0)

kernel void bitonic_shared(uint first, uint last, global uint *keys) {
  local uint s[512];
  uint t = get_local_id(0), base = get_group_id(0) * 512;
  s[t] = keys[base + t], s[t + 256] = keys[base + t + 256];
  for (uint run = first; run <= last; run *= 2)
    for (uint stride = min(run / 2, 256u); stride > 0; stride /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      uint i = 2 * t - (t & (stride - 1));
      ORDER(s[i], s[i + stride], ((base + i) & run) == 0);
    }
  barrier(CLK_LOCAL_MEM_FENCE);
  keys[base + t] = s[t], keys[base + t + 256] = s[t + 256];
}

kernel void bitonic_global(uint run, uint stride, global uint *keys) {
  uint t = get_global_id(0), i = 2 * t - (t & (stride - 1));
  ORDER(keys[i], keys[i + stride], (i & run) == 0);
}

kernel void lower_bound(int n, global const uint *sorted, global const uint *queries, global int *found) {
  int i = get_global_id(0);
  if (i >= n) return;
  uint key = queries[i];
  int lo = 0, hi = n;
  while (lo < hi) {
    int mid = (lo + hi) / 2;
    if (sorted[mid] < key) lo = mid + 1;
    else hi = mid;
  }
  found[i] = lo;
}

// The held-out workloads.

kernel void matmul(int n, global const float *a, global const float *b, global float *c) {
  int col = get_global_id(0), row = get_global_id(1);
  if (row >= n || col >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
  c[row * n + col] = sum;
}

kernel void gemv(int n, global const float *a, global const float *x, global float *y) {
  int row = get_global_id(0);
  if (row >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * x[k];
  y[row] = sum;
}

kernel void convolution(int n, global const float *in, global const float *filter, global float *out) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++)
      sum += filter[(dy + 2) * 5 + dx + 2] * in[min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1)];
  out[y * n + x] = sum;
}

kernel void max_pool(int count, int side, global const float *in, global float *out) {
  int i = get_global_id(0);
  if (i >= count) return;
  int x = i % side, y = i / side % side, plane = i / side / side;
  global const float *p = in + (plane * 2 * side + 2 * y) * 2 * side + 2 * x;
  out[i] = fmax(fmax(p[0], p[1]), fmax(p[2 * side], p[2 * side + 1]));
}

kernel void gelu(int n, int cols, global const float *in, global const float *bias, global float *out) {
  int i = get_global_id(0);
  if (i >= n) return;
  float x = in[i] + bias[i % cols];
  out[i] = 0.5f * x * (1 + tanh(0.79788456f * (x + 0.044715f * x * x * x)));
}

kernel void layer_norm(int cols, global const float *in, global const float *gain, global float *out) {
  local float sums[128], squares[128];
  int t = get_local_id(0);
  in += get_group_id(0) * cols, out += get_group_id(0) * cols;
  float sum = 0, square = 0;
  for (int i = t; i < cols; i += 128) sum += in[i], square += in[i] * in[i];
  sums[t] = sum, squares[t] = square;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int s = 64; s > 0; s /= 2) {
    if (t < s) sums[t] += sums[t + s], squares[t] += squares[t + s];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  float mean = sums[0] / cols, scale = rsqrt(squares[0] / cols - mean * mean + 1e-5f);
  for (int i = t; i < cols; i += 128) out[i] = (in[i] - mean) * scale * gain[i];
}

kernel void kmeans(int n, int features, int clusters, global const float *points, global const float *centres,
                   global int *nearest) {
  int i = get_global_id(0);
  if (i >= n) return;
  float least = 1e30f;
  int best = 0;
  for (int c = 0; c < clusters; c++) {
    float distance = 0;
    for (int f = 0; f < features; f++) {
      float d = points[f * n + i] - centres[c * features + f];
      distance += d * d;
    }
    if (distance < least) least = distance, best = c;
  }
  nearest[i] = best;
}

kernel void bfs(int n, int level, global const int *starts, global const int *edges, global const int *before,
                global int *after) {
  int node = get_global_id(0);
  if (node >= n) return;
  int depth = before[node];
  for (int e = starts[node]; depth < 0 && e < starts[node + 1]; e++)
    if (before[edges[e]] == level) depth = level + 1;
  after[node] = depth;
}

kernel void pathfinder(int n, int row, global const int *costs, global const int *before, global int *after) {
  int i = get_global_id(0);
  if (i >= n) return;
  int best = before[i];
  if (i > 0) best = min(best, before[i - 1]);
  if (i < n - 1) best = min(best, before[i + 1]);
  after[i] = best + costs[row * n + i];
}

kernel void monte_carlo(int n, int draws, global const uint *seeds, global int *hits) {
  int i = get_global_id(0);
  if (i >= n) return;
  uint s = seeds[i];
  int inside = 0;
  for (int d = 0; d < draws; d++) {
    s ^= s << 13, s ^= s >> 17, s ^= s << 5;
    float x = (s & 1023) / 1024.0f, y = (s >> 22) / 1024.0f;
    if (x * x + y * y < 1) inside++;
  }
  hits[i] = inside;
}

kernel void grayscale(int n, global const uchar *rgb, global uchar *gray) {
  int i = get_global_id(0);
  if (i < n) gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

kernel void heat(int n, global const float *in, global float *out) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x >= n || y >= n) return;
  for (int z = 0; z < n; z++) {
    int i = (z * n + y) * n + x;
    float t = in[i];
    if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
      t += 0.125f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * t);
    out[i] = t;
  }
}
