// Each workload as the plain loop that a C programmer would write first. The
// arguments are the job's size and its buffers, in order.
#include <math.h>

#include "job.h"

static void saxpy(int n, void **b) {
  float *x = b[0], *y = b[1];
  for (int i = 0; i < n; i++) y[i] = 2.5f * x[i] + y[i];
}

// Rows run innermost: walking down a column of 256 floats would thrash the cache, and flatter the simulator.
static void sgemm(int n, void **b) {
  float *x = b[0], *y = b[1], *c = b[2];
  memset(c, 0, n * n * sizeof *c);
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) {
      float factor = x[i * n + k];
      for (int j = 0; j < n; j++) c[i * n + j] += factor * y[k * n + j];
    }
}

static void reduce(int n, void **b) {
  float *x = b[0], *sums = b[1];
  for (int base = 0; base < n; base += 256) {
    int end = base + 256 < n ? base + 256 : n;
    float sum = 0;
    for (int i = base; i < end; i++) sum += x[i];
    sums[base / 256] = sum;
  }
}

static void mandelbrot(int n, void **b) {
  int *steps = b[0];
  float scale = 3.0f / n;
  for (int py = 0; py < n; py++)
    for (int px = 0; px < n; px++) {
      float cx = px * scale - 2, cy = py * scale - 1.5f, x = 0, y = 0;
      int i = 0;
      for (; i < 256 && x * x + y * y <= 4; i++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
      }
      steps[py * n + px] = i;
    }
}

static void triad(int n, void **b) {
  float *x = b[0], *y = b[1], *a = b[2];
  for (int i = 0; i < n; i++) a[i] = x[i] + 3 * y[i];
}

static void stencil(int n, void **b) {
  float *in = b[0], *out = b[1];
  for (int y = 0; y < n; y++)
    for (int x = 0, i = y * n; x < n; x++, i++)
      out[i] = x == 0 || y == 0 || x == n - 1 || y == n - 1 ? in[i] : 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

static void transpose(int n, void **b) {
  float *in = b[0], *out = b[1];
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) out[y * n + x] = in[x * n + y];
}

static void dot(int n, void **b) {
  float *x = b[0], *y = b[1], sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  *(float *)b[2] = sum;
}

static void softmax_row(int n, const float *in, float *out) {
  float top = in[0], sum = 0;
  for (int i = 1; i < n; i++) top = in[i] > top ? in[i] : top;
  for (int i = 0; i < n; i++) sum += out[i] = expf(in[i] - top);
  for (int i = 0; i < n; i++) out[i] /= sum;
}

static void softmax(int rows, void **b) {
  for (int r = 0; r < rows; r++) softmax_row(300, (float *)b[0] + 300 * r, (float *)b[1] + 300 * r);
}

static void attention(int n, void **b) {
  enum { D = 32 };
  float *q = b[0], *k = b[1], *v = b[2], *out = b[3], p[n];
  for (int row = 0; row < n; row++) {
    for (int j = 0; j < n; j++) {
      float score = 0;
      for (int d = 0; d < D; d++) score += q[row * D + d] * k[j * D + d];
      p[j] = score / sqrtf(D);
    }
    softmax_row(n, p, p);
    float *mix = memset(out + row * D, 0, D * sizeof *out);
    for (int j = 0; j < n; j++)
      for (int d = 0; d < D; d++) mix[d] += p[j] * v[j * D + d];
  }
}

static float normal_cdf(float x) { return 0.5f * erfcf(-x * 0.70710678f); }

static void black_scholes(int n, void **b) {
  const float rate = 0.03125f, sigma = 0.25f, *price = b[0], *strike = b[1], *years = b[2];
  for (int i = 0; i < n; i++) {
    float s = price[i], x = strike[i], t = years[i], spread = sigma * sqrtf(t);
    float d = (logf(s / x) + (rate + 0.5f * sigma * sigma) * t) / spread;
    ((float *)b[3])[i] = s * normal_cdf(d) - x * expf(-rate * t) * normal_cdf(d - spread);
  }
}

static void nbody(int n, void **b) {
  double(*body)[4] = b[0], (*accel)[3] = b[1];
  for (int i = 0; i < n; i++) {
    double ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
      double dx = body[j][0] - body[i][0], dy = body[j][1] - body[i][1], dz = body[j][2] - body[i][2];
      double inv = 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01), f = body[j][3] * inv * inv * inv;
      ax += f * dx, ay += f * dy, az += f * dz;
    }
    accel[i][0] = ax, accel[i][1] = ay, accel[i][2] = az;
  }
}

static void scan(int n, void **b) {
  uint32_t *x = b[0], sum = 0;
  for (int i = 0; i < n; i++) x[i] = sum += x[i];
}

// The same sorting network as the kernels'.
static void sort(int n, void **b) {
  uint32_t *keys = b[0];
  for (int run = 2; run <= n; run *= 2)
    for (int stride = run / 2; stride > 0; stride /= 2)
      for (int t = 0; t < n / 2; t++) {
        int i = 2 * t - (t & (stride - 1));
        uint32_t x = keys[i], y = keys[i + stride], lo = x < y ? x : y, hi = x < y ? y : x;
        keys[i] = i & run ? hi : lo, keys[i + stride] = i & run ? lo : hi;
      }
}

static void spmv(int rows, void **b) {
  int *starts = b[0], *columns = b[1];
  float *values = b[2], *x = b[3], *y = b[4];
  for (int row = 0; row < rows; row++) {
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; i++) sum += values[i] * x[columns[i]];
    y[row] = sum;
  }
}

static void collatz(int n, void **b) {
  for (int i = 0; i < n; i++) {
    int count = 0;
    for (uint64_t v = i + 1; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
    ((int *)b[0])[i] = count;
  }
}

static void lower_bound(int n, void **b) {
  uint32_t *sorted = b[0], *queries = b[1];
  for (int i = 0; i < n; i++) {
    int lo = 0, hi = n;
    while (lo < hi) {
      int mid = (lo + hi) / 2;
      if (sorted[mid] < queries[i]) lo = mid + 1;
      else hi = mid;
    }
    ((int *)b[2])[i] = lo;
  }
}

static void histogram(int n, void **b) {
  uint8_t *bytes = b[0];
  uint32_t *bins = b[1];
  for (int i = 0; i < n; i++) bins[bytes[i]]++;
}

// Halves go through floats by moving bits, which is exact for these inputs. The
// compiler's own conversions are library calls, and would flatter the simulator.
union single { uint32_t bits; float value; };

static float widen(uint16_t h) { return (union single){(h & 0x8000u) << 16 | (h & 0x7fff) << 13}.value * 0x1p112f; }

static void haxpy(int n, void **b) {
  uint16_t *x = b[0], *y = b[1];
  for (int i = 0; i < n; i++) {
    uint32_t bits = (union single){.value = (1.5f * widen(x[i]) + widen(y[i])) * 0x1p-112f}.bits;
    y[i] = bits >> 13 & ((bits >> 31) - 1);
  }
}

static void hgemm(int n, void **b) {
  float *x = zeros(n * n, sizeof *x), *y = zeros(n * n, sizeof *y);
  for (int i = 0; i < n * n; i++) x[i] = widen(((uint16_t *)b[0])[i]), y[i] = widen(((uint16_t *)b[1])[i]);
  sgemm(n, (void *[]){x, y, b[2]});
  free(x), free(y);
}

static void gemv(int n, void **b) {
  float *a = b[0], *x = b[1], *y = b[2];
  for (int row = 0; row < n; row++) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * x[k];
    y[row] = sum;
  }
}

static int least(int x, int y) { return x < y ? x : y; }

static int within(int i, int n) { return i < 0 ? 0 : least(i, n - 1); }

static void convolution(int n, void **b) {
  float *in = b[0], *filter = b[1], *out = b[2];
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      float sum = 0;
      for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) sum += filter[(dy + 2) * 5 + dx + 2] * in[within(y + dy, n) * n + within(x + dx, n)];
      out[y * n + x] = sum;
    }
}

static float larger(float x, float y) { return x > y ? x : y; }

static void max_pool(int planes, void **b) {
  enum { SIDE = 28 };
  float *in = b[0], *out = b[1];
  for (int row = 0; row < planes * SIDE; row++)
    for (int x = 0; x < SIDE; x++) {
      float *p = in + row * 4 * SIDE + 2 * x;
      out[row * SIDE + x] = larger(larger(p[0], p[1]), larger(p[2 * SIDE], p[2 * SIDE + 1]));
    }
}

enum { HIDDEN = 768 };

static void gelu(int rows, void **b) {
  float *in = b[0], *bias = b[1], *out = b[2];
  for (int i = 0; i < rows * HIDDEN; i++) {
    float x = in[i] + bias[i % HIDDEN];
    out[i] = 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
  }
}

static void layer_norm(int rows, void **b) {
  float *in = b[0], *gain = b[1], *out = b[2];
  for (int row = 0; row < rows; row++, in += HIDDEN, out += HIDDEN) {
    float sum = 0, square = 0;
    for (int i = 0; i < HIDDEN; i++) sum += in[i], square += in[i] * in[i];
    float mean = sum / HIDDEN, scale = 1 / sqrtf(square / HIDDEN - mean * mean + 1e-5f);
    for (int i = 0; i < HIDDEN; i++) out[i] = (in[i] - mean) * scale * gain[i];
  }
}

static void kmeans(int n, void **b) {
  enum { FEATURES = 8, CLUSTERS = 10 };
  float *points = b[0], *centres = b[1];
  for (int i = 0; i < n; i++) {
    float nearest = 1e30f;
    int best = 0;
    for (int c = 0; c < CLUSTERS; c++) {
      float distance = 0;
      for (int f = 0; f < FEATURES; f++) {
        float d = points[f * n + i] - centres[c * FEATURES + f];
        distance += d * d;
      }
      if (distance < nearest) nearest = distance, best = c;
    }
    ((int *)b[2])[i] = best;
  }
}

static void bfs(int n, void **b) {
  int *starts = b[0], *edges = b[1];
  for (int level = 0; level < 8; level++) {
    int *before = b[2 + level % 2], *after = b[3 - level % 2];
    for (int node = 0; node < n; node++) {
      int depth = before[node];
      for (int e = starts[node]; depth < 0 && e < starts[node + 1]; e++)
        if (before[edges[e]] == level) depth = level + 1;
      after[node] = depth;
    }
  }
}

static void pathfinder(int n, void **b) {
  int *costs = b[0];
  for (int row = 0; row < 8; row++) {
    int *before = b[1 + row % 2], *after = b[2 - row % 2];
    for (int i = 0; i < n; i++)
      after[i] = least(before[i], least(before[within(i - 1, n)], before[within(i + 1, n)])) + costs[row * n + i];
  }
}

static void monte_carlo(int n, void **b) {
  for (int i = 0; i < n; i++) {
    uint32_t s = ((uint32_t *)b[0])[i];
    int inside = 0;
    for (int d = 0; d < 100; d++) {
      s ^= s << 13, s ^= s >> 17, s ^= s << 5;
      float x = (s & 1023) / 1024.0f, y = (s >> 22) / 1024.0f;
      inside += x * x + y * y < 1;
    }
    ((int *)b[1])[i] = inside;
  }
}

static void grayscale(int n, void **b) {
  uint8_t *rgb = b[0], *gray = b[1];
  for (int i = 0; i < n; i++) gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

static void heat(int n, void **b) {
  float *in = b[0], *out = b[1];
  for (int z = 0, i = 0; z < n; z++)
    for (int y = 0; y < n; y++)
      for (int x = 0; x < n; x++, i++) {
        float t = in[i];
        if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
          t += 0.125f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * t);
        out[i] = t;
      }
}

#define LOOP(f) {#f, f}
static const struct loop {
  const char *name;
  void (*run)(int, void **);
} *chosen, loops[] = {
    LOOP(saxpy), LOOP(sgemm), LOOP(reduce), LOOP(mandelbrot), LOOP(triad), LOOP(stencil), LOOP(transpose),
    {"sgemm_registers", sgemm}, LOOP(dot), LOOP(softmax), LOOP(attention), LOOP(black_scholes), LOOP(nbody),
    LOOP(scan), LOOP(sort), LOOP(spmv), LOOP(collatz), LOOP(lower_bound), LOOP(histogram), LOOP(haxpy), LOOP(hgemm),
    {"matmul", sgemm}, LOOP(gemv), LOOP(convolution), LOOP(max_pool), LOOP(gelu), LOOP(layer_norm), LOOP(kmeans),
    LOOP(bfs), LOOP(pathfinder), LOOP(monte_carlo), LOOP(grayscale), LOOP(heat), {0},
};

static void **pointers;

static void prepare(char **args) {
  for (chosen = loops; chosen->name && strcmp(chosen->name, job.name);) chosen++;
  if (!chosen->name) die("finding the loop", 0);
  pointers = zeros(job.nbuffers, sizeof *pointers);
  for (uint64_t i = 0; i < job.nbuffers; i++) pointers[i] = job.buffers[i].host;
}

static void reset(void) {
  for (struct buffer *b = job.buffers; b < job.buffers + job.nbuffers; b++) memcpy(b->host, b->start.data, b->start.size);
}

static double run(void) {
  double start = now();
  chosen->run(job.n, pointers);
  return now() - start;
}

static void collect(void) {}

static void release(void) {}
