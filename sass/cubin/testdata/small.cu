// One kernel with a line inlined from CUDA's headers, to be wrapped in each kind of container.
extern "C" __global__ void count(int *p) {
  int v = p[threadIdx.x];
  atomicAdd(p + v, v);
}
