// What the random functions are built from. Each helper is defined for every input, the same on CPU and GPU.
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef unsigned char u8;
typedef signed char s8;
typedef unsigned short u16;
typedef short s16;
typedef unsigned u32;
typedef int s32;
typedef unsigned long long u64;
typedef long long s64;
typedef float f32;
typedef double f64;

#ifdef __CUDACC__
#define INLINE static __device__ inline
#define CALLED static __device__ __noinline__
#define TABLE __constant__
#define EITHER(device, host) (device)
#define KERNEL(f) \
  extern "C" __global__ void k_##f(u64* out, const u64* in, u64 u) { \
    in += 3 * threadIdx.x; \
    out[threadIdx.x] = f(in[0], in[1], in[2], u); \
  }
#else
#define INLINE static inline
#define CALLED static
#define TABLE const
#define EITHER(device, host) (host)
#define KERNEL(f)
#endif

TABLE s16 table[8] = {3, -7, 1000, -32768, 0, 77, 32767, -1};

template <class To, class From> INLINE To as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
// A NaN's bits differ between the two.
INLINE u32 bits(f32 x) { return x != x ? 1 : as<u32>(x); }
INLINE u64 bits(f64 x) { return x != x ? 1 : as<u64>(x); }
template <class T, class F> INLINE T cut(F x, F low, F high) { return x > low && x < high ? (T)x : (T)1; }
template <class T> INLINE T quotient(T a, T b) { return b == 0 || b == (T)-1 ? a : a / b; }
template <class T> INLINE T rest(T a, T b) { return b == 0 || b == (T)-1 ? b : a % b; }
template <class T> INLINE T least(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T most(T a, T b) { return a > b ? a : b; }
// The C library lets a signalling NaN win, and CUDA does not.
template <class F> INLINE F lesser(F x, F y) { return EITHER(fmin(x, y), x != x ? y : fmin(x, y)); }
template <class F> INLINE F greater(F x, F y) { return EITHER(fmax(x, y), x != x ? y : fmax(x, y)); }
INLINE u32 rotate(u32 x, u32 n) { return x << (n & 31) | x >> (-n & 31); }
INLINE u64 rotate(u64 x, u32 n) { return x << (n & 63) | x >> (-n & 63); }
INLINE u32 ones(u64 x) { return EITHER(__popcll(x), __builtin_popcountll(x)); }
INLINE u32 leading(u32 x) { return EITHER(__clz(x), x ? __builtin_clz(x) : 32); }
INLINE u32 first(u64 x) { return EITHER(__ffsll(x), __builtin_ffsll(x)); }
INLINE u32 swapped(u32 x) { return EITHER(__byte_perm(x, 0, 0x0123), __builtin_bswap32(x)); }
INLINE u32 high(u32 a, u32 b) { return (u64)a * b >> 32; }
INLINE s32 high(s32 a, s32 b) { return (s64)a * b >> 32; }
INLINE u64 high(u64 a, u64 b) { return EITHER(__umul64hi(a, b), (unsigned __int128)a * b >> 64); }
INLINE s64 high(s64 a, s64 b) { return EITHER(__mul64hi(a, b), (__int128)a * b >> 64); }

#ifndef __CUDACC__
// Reads three words for each thread and the uniform one, and writes every function's results.
template <int N> int run(u64 (*const (&functions)[N])(u64, u64, u64, u64)) {
  static u64 in[4096];
  size_t n = fread(in, 8, 4096, stdin) - 1;
  for (auto f : functions)
    for (size_t i = 0; i < n; i += 3) {
      u64 d = f(in[i], in[i + 1], in[i + 2], in[n]);
      fwrite(&d, 8, 1, stdout);
    }
  return 0;
}
#endif
