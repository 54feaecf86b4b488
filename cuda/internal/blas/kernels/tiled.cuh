// The product of two large real matrices, through shared memory.
//
// It is shaped for the simulator, where a warp's access is cheap if its lanes are contiguous or all equal, and where
// the checker charges for each lane of any other store. So a panel keeps the orientation that it has in global
// memory, and the inner loop comes in one form for each pair of orientations. It uses no tensor cores, because the
// simulator is quicker at plain multiply-adds.
#pragma once

#include "product.cuh"

// A panel is 32 rows of a, or 32 columns of b, over 32 steps of k. The pitch spreads its lines over the banks.
constexpr unsigned pitch = lanes + 4;
constexpr unsigned panelSize = lanes * pitch;
// A warp sums two panels of a with half a panel of b.
constexpr unsigned warpPanels = 2;
constexpr unsigned warpColumns = 16;
constexpr unsigned unrolled = 4;

// A Side is a, or the transpose of b, from the first row of the block's tile.
struct Side {
  const char *start;
  long long outerStride, kStride;
  unsigned rows; // So many are left in the matrix.
  unsigned panels;

  __device__ bool linesAlongK() const { return kStride == 1; }
};

// stage copies a side's panels to shared memory, with zeros beyond the matrix.
template <class In, class T>
__device__ void stage(const Product &p, const Side &s, unsigned from, unsigned k, T *panels) {
  unsigned warp = threadIdx.y + threadIdx.z * blockDim.y;
  unsigned warps = blockDim.y * blockDim.z;
#pragma unroll 1
  for (unsigned first = warp * unrolled; first < s.panels * lanes; first += warps * unrolled) {
    unsigned rowStep = s.linesAlongK();
    unsigned row = rowStep ? first : first / lanes * lanes + threadIdx.x;
    unsigned step = from + (rowStep ? threadIdx.x : first % lanes);
    const In *at = (const In *)s.start + row * s.outerStride + step * s.kStride;
#pragma unroll
    for (unsigned line = 0; line < unrolled; line++) {
      T x = row < s.rows && step < k ? T(*at) : T(0);
      panels[(first + line) * pitch + threadIdx.x] = same<In, float> ? narrow(p, x) : x;
      at += rowStep ? s.outerStride : s.kStride;
      row += rowStep;
      step += 1 - rowStep;
    }
  }
}

template <class T> __device__ void stageAnyType(const Product &p, const Side &s, unsigned from, unsigned k, T *panels) {
  if constexpr (same<T, float>) {
    if (p.a.type == Float16) return stage<__half>(p, s, from, k, panels);
    if (p.a.type == BFloat16) return stage<__nv_bfloat16>(p, s, from, k, panels);
  }
  stage<T>(p, s, from, k, panels);
}

template <class T> using Sums = T[warpColumns * warpPanels];

template <bool aAlongK, bool bAlongK, class T>
__device__ void multiply(Sums<T> &sums, const T *aPanels, const T *bPanels, unsigned steps) {
  unsigned column = threadIdx.z * warpColumns;
  const T *a = aPanels + threadIdx.y * warpPanels * panelSize + threadIdx.x * (aAlongK ? pitch : 1);
  const T *b = bPanels + column / lanes * panelSize + column % lanes * (bAlongK ? pitch : 1);
#pragma unroll 1
  for (unsigned done = 0; done < steps; done += unrolled) {
    if (aAlongK) a = (const T *)__builtin_assume_aligned(a, 16);
    b = (const T *)__builtin_assume_aligned(b, 16);
#pragma unroll
    for (unsigned j = 0; j < warpColumns; j++)
#pragma unroll
      for (unsigned step = 0; step < unrolled; step++)
#pragma unroll
        for (unsigned i = 0; i < warpPanels; i++) {
          T left = a[i * panelSize + step * (aAlongK ? 1 : pitch)];
          T right = b[bAlongK ? j * pitch + step : step * pitch + j];
          sums[j * warpPanels + i] += left * right;
        }
    a += unrolled * (aAlongK ? 1 : pitch);
    b += unrolled * (bAlongK ? 1 : pitch);
  }
}

template <class T> __device__ void store(const Product &p, Sums<T> &sums, unsigned batch, unsigned top, unsigned left) {
#pragma unroll 1
  for (unsigned done = 0; done < min(p.n - left, warpColumns) * warpPanels; done++) {
    unsigned i = top + done % warpPanels * lanes + threadIdx.x;
    unsigned j = left + done / warpPanels;
    T x = i < p.m ? finish(p, batch, i, j, sums[0]) : 0;
    if (p.activation == ReLU && p.aux.at) {
      unsigned positive = __ballot_sync(wholeWarp, x > 0);
      if (i < p.m && i % 8 == 0) p.aux.start(batch)[p.aux.index(i / 8, j)] = positive >> threadIdx.x;
    }
    // Moving the sums along keeps them in registers with only one copy of finish.
#pragma unroll
    for (unsigned next = 1; next < warpColumns * warpPanels; next++) sums[next - 1] = sums[next];
  }
}

// isPlain says that a product needs no conversion, no activation and no factor from memory, as most do not.
template <class T> __device__ bool isPlain(const Product &p) {
  constexpr Type own = same<T, float> ? Float32 : Float64;
  bool ownTypes = p.d.type == own && (!p.bias.at || p.bias.type == own);
  return ownTypes && p.activation == None && !p.alpha.device.at && !p.beta.device.at;
}

// These are never fused with an addition that follows.
__device__ inline float rounded(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double rounded(double a, double b) { return __dmul_rn(a, b); }

// storePlain gives the same bits as store. That takes as long as a hundred steps of k, most of it in branches.
template <class T>
__device__ void storePlain(const Product &p, const Sums<T> &sums, unsigned batch, unsigned top, unsigned left) {
  T alpha = *(const T *)p.alpha.value, beta = *(const T *)p.beta.value;
#pragma unroll
  for (unsigned panel = 0; panel < warpPanels; panel++) {
    unsigned i = top + panel * lanes + threadIdx.x;
    unsigned columns = i < p.m ? p.n - left : 0;
    const T *c = (const T *)p.c.start(batch) + p.c.index(i, left);
    const T *bias = (const T *)p.bias.start(batch) + p.bias.index(i, left);
    T *d = (T *)p.d.start(batch) + p.d.index(i, left);
#pragma unroll
    for (unsigned j = 0; j < warpColumns; j++) {
      T x = rounded(alpha, sums[j * warpPanels + panel]);
      if (j < columns && !(beta == T(0))) x = fma(beta, *c, x);
      if (j < columns && p.bias.at) x += *bias;
      if (j < columns) *d = x;
      c += p.c.columnStride;
      bias += p.bias.columnStride;
      d += p.d.columnStride;
    }
  }
}

// A block is 32 lanes, by its warps down the tile, by its warps across.
template <class T> __device__ void tiled(const Product &p) {
  extern __shared__ __align__(16) char shared[];
  Tile tile(p.down, p.across);
  unsigned top = tile.row * blockDim.y * warpPanels * lanes;
  unsigned left = tile.column * blockDim.z * warpColumns;
  Side a{p.a.start(tile.batch) + top * p.a.rowStride * p.a.elementBytes, p.a.rowStride, p.a.columnStride,
         p.m - top, blockDim.y * warpPanels};
  Side b{p.b.start(tile.batch) + left * p.b.columnStride * p.b.elementBytes, p.b.columnStride, p.b.rowStride,
         min(p.n - left, blockDim.z * warpColumns), (blockDim.z * warpColumns + lanes - 1) / lanes};
  T *aPanels = (T *)shared;
  T *bPanels = aPanels + a.panels * panelSize;
  top += threadIdx.y * warpPanels * lanes;
  left += threadIdx.z * warpColumns;
  bool inside = top < p.m && left < p.n;

  Sums<T> sums = {};
  unsigned k = depth<T>(p);
#pragma unroll 1
  for (unsigned from = 0; from < k; from += lanes) {
    stageAnyType(p, a, from, k, aPanels);
    stageAnyType(p, b, from, k, bPanels);
    __syncthreads();
    unsigned steps = inside ? min(k - from, lanes) : 0;
    if (a.linesAlongK() && b.linesAlongK()) multiply<true, true>(sums, aPanels, bPanels, steps);
    else if (a.linesAlongK()) multiply<true, false>(sums, aPanels, bPanels, steps);
    else if (b.linesAlongK()) multiply<false, true>(sums, aPanels, bPanels, steps);
    else multiply<false, false>(sums, aPanels, bPanels, steps);
    __syncthreads();
  }
  if (inside && isPlain<T>(p)) storePlain(p, sums, tile.batch, top, left);
  else if (inside) store(p, sums, tile.batch, top, left);
}
