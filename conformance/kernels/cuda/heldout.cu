// Ordinary kernels that the simulator is never tuned on. Time them, but do not profile them.

// C = A * B, one thread an element.
extern "C" __global__ void matmul(int n, const float *a, const float *b, float *c) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || col >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
  c[row * n + col] = sum;
}

// y = A x, one thread a row.
extern "C" __global__ void gemv(int n, const float *a, const float *x, float *y) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * x[k];
  y[row] = sum;
}

// A filter of 5 x 5, with the image's edges repeated.
extern "C" __global__ void convolution(int n, const float *in, const float *filter, float *out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++)
      sum += filter[(dy + 2) * 5 + dx + 2] * in[min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1)];
  out[y * n + x] = sum;
}

// The maximum of each 2 x 2 square, in planes whose results have the given side.
extern "C" __global__ void max_pool(int count, int side, const float *in, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  int x = i % side, y = i / side % side, plane = i / side / side;
  const float *p = in + (plane * 2 * side + 2 * y) * 2 * side + 2 * x;
  out[i] = fmaxf(fmaxf(p[0], p[1]), fmaxf(p[2 * side], p[2 * side + 1]));
}

extern "C" __global__ void gelu(int n, int cols, const float *in, const float *bias, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float x = in[i] + bias[i % cols];
  out[i] = 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

// One block of 128 threads a row.
extern "C" __global__ void layer_norm(int cols, const float *in, const float *gain, float *out) {
  __shared__ float sums[128], squares[128];
  int t = threadIdx.x;
  in += blockIdx.x * cols, out += blockIdx.x * cols;
  float sum = 0, square = 0;
  for (int i = t; i < cols; i += 128) sum += in[i], square += in[i] * in[i];
  sums[t] = sum, squares[t] = square;
  __syncthreads();
  for (int s = 64; s > 0; s /= 2) {
    if (t < s) sums[t] += sums[t + s], squares[t] += squares[t + s];
    __syncthreads();
  }
  float mean = sums[0] / cols, scale = rsqrtf(squares[0] / cols - mean * mean + 1e-5f);
  for (int i = t; i < cols; i += 128) out[i] = (in[i] - mean) * scale * gain[i];
}

// The nearest centre to each point. The points lie feature by feature.
extern "C" __global__ void kmeans(int n, int features, int clusters, const float *points, const float *centres,
                                  int *nearest) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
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

// One level of a breadth-first search, in which each unreached node looks for a neighbour on the frontier.
extern "C" __global__ void bfs(int n, int level, const int *starts, const int *edges, const int *before, int *after) {
  int node = blockIdx.x * blockDim.x + threadIdx.x;
  if (node >= n) return;
  int depth = before[node];
  for (int e = starts[node]; depth < 0 && e < starts[node + 1]; e++)
    if (before[edges[e]] == level) depth = level + 1;
  after[node] = depth;
}

// One row of the cheapest path down a grid.
extern "C" __global__ void pathfinder(int n, int row, const int *costs, const int *before, int *after) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int best = before[i];
  if (i > 0) best = min(best, before[i - 1]);
  if (i < n - 1) best = min(best, before[i + 1]);
  after[i] = best + costs[row * n + i];
}

// Each thread counts its random points that fall within a circle.
extern "C" __global__ void monte_carlo(int n, int draws, const unsigned *seeds, int *hits) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned s = seeds[i];
  int inside = 0;
  for (int d = 0; d < draws; d++) {
    s ^= s << 13, s ^= s >> 17, s ^= s << 5;
    float x = (s & 1023) / 1024.0f, y = (s >> 22) / 1024.0f;
    if (x * x + y * y < 1) inside++;
  }
  hits[i] = inside;
}

extern "C" __global__ void grayscale(int n, const unsigned char *rgb, unsigned char *gray) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

// One step of diffusion in a cube, whose faces keep their values. Each thread walks a column.
extern "C" __global__ void heat(int n, const float *in, float *out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  for (int z = 0; z < n; z++) {
    int i = (z * n + y) * n + x;
    float t = in[i];
    if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
      t += 0.125f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * t);
    out[i] = t;
  }
}
