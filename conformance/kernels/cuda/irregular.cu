// Integer and data-dependent work: scans, sorts, sparse matrices and atomics.

__device__ unsigned warp_scan(unsigned v) {
  for (int d = 1; d < 32; d *= 2) {
    unsigned up = __shfl_up_sync(~0u, v, d);
    if (threadIdx.x % 32 >= d) v += up;
  }
  return v;
}

// An inclusive scan within each block, in place, which also leaves the block's total.
extern "C" __global__ void scan_blocks(int n, unsigned *x, unsigned *totals) {
  __shared__ unsigned warps[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x, warp = threadIdx.x / 32;
  unsigned v = warp_scan(i < n ? x[i] : 0);
  if (threadIdx.x % 32 == 31) warps[warp] = v;
  __syncthreads();
  if (warp == 0) warps[threadIdx.x] = warp_scan(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
  __syncthreads();
  if (warp > 0) v += warps[warp - 1];
  if (i < n) x[i] = v;
  if (threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = v;
}

extern "C" __global__ void scan_add(int n, unsigned *x, const unsigned *totals) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.x > 0 && i < n) x[i] += totals[blockIdx.x - 1];
}

__device__ void order(unsigned &a, unsigned &b, bool ascending) {
  unsigned x = a, y = b;
  if ((x > y) == ascending) a = y, b = x;
}

// The stages of a bitonic sort, for runs of first to last keys, that stay
// within a block's 512 keys. Blocks have 256 threads.
extern "C" __global__ void bitonic_shared(unsigned first, unsigned last, unsigned *keys) {
  __shared__ unsigned s[512];
  unsigned t = threadIdx.x, base = blockIdx.x * 512;
  s[t] = keys[base + t], s[t + 256] = keys[base + t + 256];
  for (unsigned run = first; run <= last; run *= 2)
    for (unsigned stride = min(run / 2, 256u); stride > 0; stride /= 2) {
      __syncthreads();
      unsigned i = 2 * t - (t & (stride - 1));
      order(s[i], s[i + stride], ((base + i) & run) == 0);
    }
  __syncthreads();
  keys[base + t] = s[t], keys[base + t + 256] = s[t + 256];
}

extern "C" __global__ void bitonic_global(unsigned run, unsigned stride, unsigned *keys) {
  unsigned t = blockIdx.x * blockDim.x + threadIdx.x, i = 2 * t - (t & (stride - 1));
  order(keys[i], keys[i + stride], (i & run) == 0);
}

// y = A x for A in compressed sparse rows, one thread a row.
extern "C" __global__ void spmv(int rows, const int *starts, const int *columns, const float *values,
                                const float *x, float *y) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int i = starts[row]; i < starts[row + 1]; i++) sum += values[i] * x[columns[i]];
  y[row] = sum;
}

extern "C" __global__ void collatz(int n, int *steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int count = 0;
  for (unsigned long long v = i + 1; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
  steps[i] = count;
}

// The first position in sorted whose key is not less than each query.
extern "C" __global__ void lower_bound(int n, const unsigned *sorted, const unsigned *queries, int *found) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned key = queries[i];
  int lo = 0, hi = n;
  while (lo < hi) {
    int mid = (lo + hi) / 2;
    if (sorted[mid] < key) lo = mid + 1;
    else hi = mid;
  }
  found[i] = lo;
}

// Blocks have 256 threads, one a bin.
extern "C" __global__ void histogram(int n, const unsigned char *bytes, unsigned *bins) {
  __shared__ unsigned local[256];
  local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&local[bytes[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}
