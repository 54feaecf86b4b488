// Built with -G: nothing is inlined, variables live on the stack, and every
// access is generic.

__device__ unsigned gcd(unsigned a, unsigned b) {
  while (b != 0) {
    unsigned rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// Each thread pairs its word with its mirror image's in the block of 64.
extern "C" __global__ void debug_gcd(const unsigned *in, unsigned *out, unsigned *coprime) {
  __shared__ unsigned words[64];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  words[threadIdx.x] = in[i];
  __syncthreads();
  unsigned pair[2] = {words[threadIdx.x], words[63 - threadIdx.x]};
  out[i] = gcd(pair[i % 2], pair[1 - i % 2]);
  if (out[i] == 1) atomicAdd(coprime, 1);
}
