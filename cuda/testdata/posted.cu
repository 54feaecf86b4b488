// In each case a launch on device memory lets the program post those like it. The next is given the program's own.
#include <initializer_list>

#include "check.h"

const int N = 64 << 10;

struct Target {
  int first;
  int *data;
};

__global__ void number(Target t) { t.data[blockIdx.x * blockDim.x + threadIdx.x] = t.first + threadIdx.x; }

static void launch_twice(int *own, int blocks) {
  int *device;
  OK(cudaMalloc(&device, N * sizeof(int)));
  for (int *data : {device, device, own}) number<<<blocks, 256>>>({1, data});
}

CASE(reads_pinned) {
  int *pinned;
  OK(cudaMallocHost(&pinned, N * sizeof(int)));
  launch_twice(pinned, N / 256);
  volatile int early = *(volatile int *)&pinned[N / 2];
  (void)early;
  OK(cudaDeviceSynchronize());
}

CASE(pins_registered) {
  int on_stack[257];
  OK(cudaHostRegister(on_stack + 1, 256 * sizeof(int), cudaHostRegisterDefault));
  launch_twice(on_stack + 1, 1);
  OK(cudaHostUnregister(on_stack + 1));
  EXPECT(on_stack[256], 256);
}
