// Kernels that each lean on one part of a card which streams and matrix products leave alone.
#define KERNEL extern "C" __global__ void

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ unsigned scramble(unsigned x) {
  x *= 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x85ebca6bu;
  return x ^ x >> 13;
}

// A table has `rows` of `width` floats. Each `width` threads take one row at random.
__device__ size_t random_element(unsigned rows, unsigned width) {
  return (size_t)(scramble(thread() / width) % rows) * width + thread() % width;
}

KERNEL gather_rows(float *out, const float *table, unsigned rows, unsigned width) {
  out[thread()] = table[random_element(rows, width)];
}

KERNEL add_to_rows(float *table, const float *in, unsigned rows, unsigned width) {
  atomicAdd(table + random_element(rows, width), in[thread()]);
}

// An odd factor sends each row to a place of its own, if the count of rows is a power of two.
KERNEL scatter_rows(float *table, const float *in, unsigned rows, unsigned width) {
  table[(size_t)(thread() / width * 0x9e3779b1u % rows) * width + thread() % width] = in[thread()];
}

// Each thread goes from one random word to the next, as in a search of a hash table.
KERNEL walk_table(unsigned *out, const unsigned *table, unsigned words, int steps) {
  unsigned at = thread();
  for (int step = 0; step < steps; step++) at = scramble(at + step + table[scramble(at) % words]);
  out[thread()] = at;
}

// The index is not constant, so the bins are in local memory.
KERNEL local_bins(unsigned *out, int draws) {
  unsigned bins[32] = {}, most = 0;
  for (int draw = 0; draw < draws; draw++) most = max(most, ++bins[scramble(blockIdx.x + draw) % 32]);
  out[thread()] = most;
}

__constant__ float coefficients[4096];

// The lanes of a warp want `spread` different constants at once.
KERNEL constant_lookups(float *out, unsigned spread, int terms) {
  float x = threadIdx.x, sum = 0;
  for (int term = 0; term < terms; term++) sum = sum * x + coefficients[(term * spread + threadIdx.x % spread) % 4096];
  out[thread()] = sum;
}

// This is 48 KiB of code with no loop.
KERNEL long_code(float *out, const float *in) {
  float x = in[thread()], y = 1, z = 2;
#pragma unroll
  for (int i = 0; i < 1024; i++) {
    x = x * y + z;
    y = y * z + x;
    z = z * x + y;
  }
  out[thread()] = z;
}

// A block of 256 threads scales one row so that its exponentials add up to 1.
KERNEL softmax_rows(float *out, const float *in, int width) {
  __shared__ float sums[8];
  size_t first = (size_t)blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 256) sum += __expf(in[first + i]);
  for (int half = 16; half > 0; half /= 2) sum += __shfl_xor_sync(~0u, sum, half);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  float total = 0;
  for (float part : sums) total += part;
  for (int i = threadIdx.x; i < width; i += 256) out[first + i] = __expf(in[first + i]) / total;
}

// Neighbouring lanes loop for different lengths of time.
KERNEL collatz(unsigned *out) {
  unsigned steps = 0;
  for (unsigned long long n = thread() + 1; n > 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  out[thread()] = steps;
}

// One step of heat flow on a square of doubles, less its edge.
KERNEL heat_step(double *out, const double *in, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, at = y * n + x;
  if (min(x, y) < 1 || max(x, y) > n - 2) return;
  out[at] = 0.6 * in[at] + 0.1 * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n]);
}
