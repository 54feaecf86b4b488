// The four workloads on which simulators are usually compared, and two kernels
// that do next to nothing, for measuring launches.

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

constexpr int TILE = 16;

// C = A * B for square, row-major matrices.
extern "C" __global__ void sgemm(int n, const float *a, const float *b, float *c) {
  __shared__ float as[TILE][TILE], bs[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float sum = 0;
  for (int t = 0; t < n; t += TILE) {
    as[ty][tx] = row < n && t + tx < n ? a[row * n + t + tx] : 0;
    bs[ty][tx] = col < n && t + ty < n ? b[(t + ty) * n + col] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  if (row < n && col < n) c[row * n + col] = sum;
}

// One sum for each block of 256 threads.
extern "C" __global__ void reduce(int n, const float *x, float *sums) {
  __shared__ float partial[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  partial[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int s = blockDim.x / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}

// The iteration is chaotic, so the fused operations are spelled out: a
// reference can then match every pixel.
extern "C" __global__ void mandelbrot(int n, float scale, int limit, int *steps) {
  int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
  if (px >= n || py >= n) return;
  float cx = fmaf(px, scale, -2.0f), cy = fmaf(py, scale, -1.5f), x = 0, y = 0;
  int i = 0;
  while (i < limit && fmaf(x, x, y * y) <= 4.0f) {
    float next = fmaf(x, x, fmaf(-y, y, cx));
    y = fmaf(2 * x, y, cy);
    x = next;
    i++;
  }
  steps[py * n + px] = i;
}

extern "C" __global__ void empty() {}

extern "C" __global__ void increment(unsigned *counters) { counters[threadIdx.x]++; }
