// The operands of every kernel. params.go mirrors the structs.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "numbers.cuh"

// These are the values of cudaDataType.
enum Type : unsigned {
  Float32 = 0, Float64 = 1, Float16 = 2, Int8 = 3, Complex64 = 4, Complex128 = 5, Int32 = 10, BFloat16 = 14,
};

// A Matrix is a batch of matrices. Its strides count elements, and may be zero or negative.
struct Matrix {
  char *at;
  long long rowStride, columnStride, batchStride;
  Type type;
  unsigned short elementBytes;
  bool indirect; // at points to an array with the address of each matrix.
  bool conjugated;

  __device__ char *start(unsigned batch) const {
    char *first = indirect ? ((char **)at)[batch] : at + batch * batchStride * elementBytes;
    // A generic access might reach shared memory, and the checker would then have to watch every load of that.
    __builtin_assume(__isGlobal(first));
    return first;
  }
  __device__ long long index(unsigned i, unsigned j) const { return i * rowStride + j * columnStride; }
};

// read converts an element to T, which is the type that a kernel computes in.
template <class T> __device__ T read(const Matrix &m, const char *start, long long index) {
  if constexpr (same<T, float>) {
    if (m.type == Float32) return ((const float *)start)[index];
    if (m.type == Int8) return ((const signed char *)start)[index];
    unsigned short bits = ((const unsigned short *)start)[index];
    return m.type == Float16 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(unsigned(bits) << 16);
  } else {
    T x = ((const T *)start)[index];
    return m.conjugated ? conjugate(x) : x;
  }
}

template <class T> __device__ void write(const Matrix &m, char *start, long long index, T x) {
  if constexpr (same<T, float>) {
    if (m.type == Float32) {
      ((float *)start)[index] = x;
    } else if (m.type == Int8) {
      ((signed char *)start)[index] = min(max(__float2int_rn(x), -128), 127);
    } else {
      unsigned short half = __half_as_ushort(__float2half_rn(x));
      unsigned short bfloat = __bfloat16_as_ushort(__float2bfloat16_rn(x));
      ((unsigned short *)start)[index] = m.type == Float16 ? half : bfloat;
    }
  } else {
    ((T *)start)[index] = x;
  }
}

template <class T> __device__ T get(const Matrix &m, unsigned batch, unsigned i, unsigned j) {
  return read<T>(m, m.start(batch), m.index(i, j));
}

template <class T> __device__ void put(const Matrix &m, unsigned batch, unsigned i, unsigned j, T x) {
  write(m, m.start(batch), m.index(i, j), x);
}

// A Factor is alpha or beta. It is in device memory if it has an address, and may then vary from element to element.
struct Factor {
  Matrix device;
  // This holds a value of the type that the kernel computes in.
  alignas(8) char value[16];
};

template <class T> __device__ T get(const Factor &f, unsigned batch, unsigned i, unsigned j) {
  if (!f.device.at) return *(const T *)f.value;
  if (isComplex<T> && f.device.elementBytes < sizeof(T)) return get<Real<T>>(f.device, batch, i, j);
  return get<T>(f.device, batch, i, j);
}

// A Tile says which part of the work a block does. Grids have one dimension, since the other two are short.
struct Tile {
  unsigned row, column, batch;

  __device__ Tile(unsigned down, unsigned across) {
    unsigned rest = blockIdx.x / down;
    row = blockIdx.x % down;
    column = rest % across;
    batch = rest / across;
  }
};
