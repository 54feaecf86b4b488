// What the language offers besides arithmetic on floats. One thread an element.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T> __global__ void divide(const T *a, const T *b, T *quotient, T *remainder) {
  int i = element();
  quotient[i] = a[i] / b[i];
  remainder[i] = a[i] % b[i];
}
template __global__ void divide(const int *, const int *, int *, int *);
template __global__ void divide(const u32 *, const u32 *, u32 *, u32 *);
template __global__ void divide(const i64 *, const i64 *, i64 *, i64 *);
template __global__ void divide(const u64 *, const u64 *, u64 *, u64 *);

// Division and square root are correctly rounded, also on their slow paths.
extern "C" __global__ void divide_f32(const float *a, const float *b, float *quotient, float *root) {
  int i = element();
  quotient[i] = a[i] / b[i];
  root[i] = sqrtf(fabsf(a[i]));
}

extern "C" __global__ void divide_f64(const double *a, const double *b, double *quotient, double *root) {
  int i = element();
  quotient[i] = a[i] / b[i];
  root[i] = sqrt(fabs(a[i]));
}

extern "C" __global__ void convert(const double *in, i64 *out) {
  double d = in[element()];
  float f = d;
  i64 *o = out + 12 * element();
  o[0] = __float_as_int(f);
  o[1] = (int)f;
  o[2] = __float2int_rn(f);
  o[3] = (i64)floor(d);
  o[4] = (u32)ceilf(fabsf(f));
  o[5] = __float_as_int((float)(i64)(d * 1048576));
  o[6] = __double_as_longlong((double)(int)d);
  o[7] = __double_as_longlong((double)f);
  o[8] = __half_as_ushort(__float2half(f));
  o[9] = __bfloat16_as_ushort(__float2bfloat16(f));
  o[10] = __float_as_int(__half2float(__float2half(f)));
  o[11] = __float_as_int((float)(short)(int)d);
}

extern "C" __global__ void narrow(const signed char *a, const unsigned short *b, short *sum, unsigned char *high) {
  int i = element();
  sum[i] = a[i] * 3 + b[i];
  high[i] = min(max(a[i] + (b[i] >> 8), 0), 255);
}

extern "C" __global__ void math_f32(const float *in, float *out) {
  float x = in[element()], *o = out + 6 * element();
  o[0] = sinf(x), o[1] = expf(x), o[2] = logf(fabsf(x)), o[3] = tanhf(x), o[4] = atan2f(x, 2), o[5] = powf(1.5f, x);
}

extern "C" __global__ void math_f64(const double *in, double *out) {
  double x = in[element()], *o = out + 6 * element();
  o[0] = sin(x), o[1] = exp(x), o[2] = log(fabs(x)), o[3] = tanh(x), o[4] = atan2(x, 2.0), o[5] = pow(1.5, x);
}

// Each thread sorts 24 keys in an array of its own, which lives on the stack.
extern "C" __global__ void local_sort(u32 *keys) {
  constexpr int N = 24;
  u32 mine[N];
  keys += N * element();
#pragma unroll 1
  for (int i = 0; i < N; i++) {
    u32 key = keys[i];
    int j = i;
    for (; j > 0 && mine[j - 1] > key; j--) mine[j] = mine[j - 1];
    mine[j] = key;
  }
  for (int i = 0; i < N; i++) keys[i] = mine[i];
}

__constant__ int weights[5] = {1, -4, 6, -4, 1};
__device__ int squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
__device__ int *table = squares;
__device__ int stash[1024];

extern "C" __global__ void stash_put(const int *in) {
  int i = element(), v = in[i];
  stash[i] = v * weights[2] + weights[(u32)v % 5] + table[v & 7];
}

extern "C" __global__ void stash_get(int n, int *out) { out[element()] = stash[n - 1 - element()]; }

struct Polynomial {
  char degree;
  short shift;
  int coefficients[5];
  double scale;
};

extern "C" __global__ void by_value(char sign, Polynomial p, const int *in, double *out) {
  int x = in[element()] + p.shift, sum = 0;
  for (int k = p.degree; k >= 0; k--) sum = sum * x + p.coefficients[k];
  out[element()] = (signed char)sign * sum * p.scale;
}

__device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void recursion(const u32 *in, u32 *out) { out[element()] = fibonacci(in[element()] % 9); }

__device__ __noinline__ u32 twice(u32 x) { return 2 * x; }
__device__ __noinline__ u32 square(u32 x) { return x * x; }
__device__ __noinline__ u32 invert(u32 x) { return ~x; }
__device__ u32 (*operations[3])(u32) = {twice, square, invert};

extern "C" __global__ void function_pointers(const u32 *in, u32 *out) {
  u32 x = in[element()];
  out[element()] = operations[x % 3](x);
}

// A small interpreter: each thread runs the eight 4-bit operations in its word.
extern "C" __global__ void jump_table(const u32 *in, u32 *out) {
  u32 program = in[element()], x = element();
#pragma unroll 1
  for (int i = 0; i < 8; i++, program >>= 4) {
    switch (program & 15) {
    case 0: x += 17; break;
    case 1: x *= 31; break;
    case 2: x ^= x >> 3; break;
    case 3: x = __brev(x); break;
    case 4: x -= program; break;
    case 5: x = x / 7 + 1; break;
    case 6: x += __popc(x); break;
    case 7: x = ~x; break;
    case 8: x ^= in[x % 32]; break;
    case 9: x = x << 5 | x >> 27; break;
    case 10: x *= x | 1; break;
    case 11: x = max(x, program); break;
    default: x++;
    }
  }
  out[element()] = x;
}

__device__ __noinline__ void bump(u32 *p, u32 by) { *p += by; }

// One function reaches global, shared and local memory through generic addresses.
extern "C" __global__ void generic(const u32 *in, u32 *out) {
  __shared__ u32 shared[128];
  u32 x = in[element()], local = 1;
  shared[threadIdx.x] = 2;
  out[element()] = 3;
  bump(x % 3 == 0 ? &local : x % 3 == 1 ? &shared[threadIdx.x] : &out[element()], x);
  out[element()] += 5 * local + 7 * shared[threadIdx.x];
}

// Every thread of a three-dimensional launch records where it is.
extern "C" __global__ void coordinates(u32 *out) {
  u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = threadIdx.x | threadIdx.y << 4 | threadIdx.z << 8 |
      blockIdx.x << 12 | blockIdx.y << 16 | blockIdx.z << 20 | gridDim.z << 24;
}
