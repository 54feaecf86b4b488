// A module with one of everything that a cubin can describe.
#include <assert.h>
#include <stdio.h>

__constant__ float table[4] = {1, 2, 3, 4};
__device__ int counter;
__device__ int seeds[3] = {7, 8, 9};
__device__ int *second = &seeds[1];

__device__ __noinline__ int twice(int x) {
  volatile int pad[10];
  pad[x & 7] = x;
  return 2 * pad[x & 7];
}
__device__ __noinline__ int thrice(int x) { return 3 * x; }
__device__ int (*ops[2])(int) = {twice, thrice};

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

namespace ns {
template <int N> __global__ void __launch_bounds__(128) tile(float *p) {
  __shared__ float s[N];
  s[threadIdx.x] = p[threadIdx.x] * table[threadIdx.x & 3];
  __syncthreads();
  p[threadIdx.x] = s[N - 1 - threadIdx.x];
}
template __global__ void tile<128>(float *);
}

struct Big { int v[1200]; };
__global__ void big(Big b, int *out) { *out = b.v[*out]; }

__global__ void calls(int *p) {
  assert(p[0] >= 0);
  printf("%d\n", twice(p[0]) + *second);
  p[1] = ops[p[2]](counter++);
}

__global__ void choose(int *p) {
  switch (p[0]) {
  case 0: p[1] = p[9] * 3; break;
  case 1: p[2] = p[8] + 5; break;
  case 2: p[3] = p[7] ^ 9; break;
  case 3: p[4] = p[6] / 7; break;
  case 4: p[5] = p[15] - 1; break;
  case 5: p[6] = p[14] << 3; break;
  case 6: p[7] = p[13] | 8; break;
  case 7: p[8] = p[12] & 77; break;
  }
}
