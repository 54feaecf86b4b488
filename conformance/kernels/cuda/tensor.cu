// Half precision and tensor cores.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

// y = relu(a x + y) on pairs of halves.
extern "C" __global__ void haxpy(int pairs, float a, const half2 *x, half2 *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < pairs) y[i] = __hmax2(__hfma2(__float2half2_rn(a), x[i], y[i]), __float2half2_rn(0));
}

// C = A * B. Four warps compute a 32 x 32 tile from shared memory; n is a multiple of 32.
extern "C" __global__ void hgemm(int n, const half *a, const half *b, float *c) {
  constexpr int TILE = 32, PITCH = TILE + 8;
  __shared__ __align__(32) half as[TILE][PITCH], bs[TILE][PITCH];
  int warp = threadIdx.x / 32, wy = warp / 2 * 16, wx = warp % 2 * 16;
  int row = threadIdx.x / 4, col = threadIdx.x % 4 * 8, y = blockIdx.y * TILE, x = blockIdx.x * TILE;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> fa;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> fb;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> acc;
  wmma::fill_fragment(acc, 0.0f);
  for (int k0 = 0; k0 < n; k0 += TILE) {
    *reinterpret_cast<int4 *>(&as[row][col]) = *reinterpret_cast<const int4 *>(&a[(y + row) * n + k0 + col]);
    *reinterpret_cast<int4 *>(&bs[row][col]) = *reinterpret_cast<const int4 *>(&b[(k0 + row) * n + x + col]);
    __syncthreads();
    for (int k = 0; k < TILE; k += 16) {
      wmma::load_matrix_sync(fa, &as[wy][k], PITCH);
      wmma::load_matrix_sync(fb, &bs[k][wx], PITCH);
      wmma::mma_sync(acc, fa, fb, acc);
    }
    __syncthreads();
  }
  wmma::store_matrix_sync(&c[(y + wy) * n + x + wx], acc, n, wmma::mem_row_major);
}

// Every warp adds up rounds copies of one product: A by rows, B by columns.
template <int M, int K, class Fragment, class In, class Out>
__device__ void repeat_product(int rounds, const In *a, const In *b, Out *c) {
  wmma::fragment<wmma::matrix_a, M, M, K, Fragment, wmma::row_major> fa;
  wmma::fragment<wmma::matrix_b, M, M, K, Fragment, wmma::col_major> fb;
  wmma::fragment<wmma::accumulator, M, M, K, Out> acc;
  wmma::load_matrix_sync(fa, a, K);
  wmma::load_matrix_sync(fb, b, K);
  wmma::fill_fragment(acc, Out(0));
#pragma unroll 8
  for (int r = 0; r < rounds; r++) wmma::mma_sync(acc, fa, fb, acc);
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  wmma::store_matrix_sync(c + warp * M * M, acc, M, wmma::mem_row_major);
}

extern "C" __global__ void mma_f16(int rounds, const half *a, const half *b, float *c) {
  repeat_product<16, 16, half>(rounds, a, b, c);
}

extern "C" __global__ void mma_bf16(int rounds, const nv_bfloat16 *a, const nv_bfloat16 *b, float *c) {
  repeat_product<16, 16, nv_bfloat16>(rounds, a, b, c);
}

extern "C" __global__ void mma_tf32(int rounds, const float *a, const float *b, float *c) {
  repeat_product<16, 8, wmma::precision::tf32>(rounds, a, b, c);
}

extern "C" __global__ void mma_i8(int rounds, const signed char *a, const signed char *b, int *c) {
  repeat_product<16, 16, signed char>(rounds, a, b, c);
}

extern "C" __global__ void mma_f64(int rounds, const double *a, const double *b, double *c) {
  repeat_product<8, 4, double>(rounds, a, b, c);
}
