#include "doorbell_handles.cuh"

// The reclaim kernel of a kind that has nothing to tear down.
extern "C" __global__ void reclaim(doorbell::Handles pool, const unsigned *handles, unsigned count) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) pool.unbind(handles[i]);
}
