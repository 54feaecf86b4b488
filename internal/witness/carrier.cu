// A kernel that is never run. If libcuda refuses the cubins that our assembler writes, our
// instructions are written over this kernel's, in the file that NVIDIA's compiler made. So it has
// the parameters of the generated kernels, and more registers, memory and code than any of them.
struct Uniforms { unsigned words[8]; };

extern "C" __global__ void generated(unsigned *state, Uniforms uniforms, const unsigned *table, unsigned ones) {
  constexpr int LIVE = 72;
  __shared__ unsigned cells[1024];
  volatile unsigned stack[16];
  unsigned live[LIVE];
#pragma unroll
  for (int i = 0; i < LIVE; i++) live[i] = ((const volatile unsigned *)table)[i];
  stack[ones % 16] = uniforms.words[0];
  cells[threadIdx.x] = ones;
  asm volatile("bar.sync 15;" ::: "memory"); // A kernel that names a barrier by a register needs all 16.
  unsigned mix = cells[ones % 1024] + stack[threadIdx.x % 16];
#pragma unroll
  for (int i = 0; i < 2 * LIVE; i++) ((volatile unsigned *)state)[i] = live[i % LIVE] + mix;
}
