// As much of the CUDA runtime as CUB's host code calls. Each call becomes a request to the test,
// on descriptor 3, which serves it with the simulator and replies on descriptor 4.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace host {
typedef unsigned long long u64;
enum Request : u64 { Allocate, Write, Read, Fill, Describe, Launch };

static FILE* to() { static FILE* f = fdopen(3, "w"); return f; }
static void send(const void* data, u64 size) { fwrite(data, 1, size, to()); }
static void ask(Request what, u64 a, u64 b, const void* data = nullptr, u64 size = 0) {
  u64 header[] = {what, a, b, size};
  send(header, sizeof header);
  send(data, size);
}
static void receive(void* data, u64 size) {
  static FILE* from = fdopen(4, "r");
  fflush(to());
  if (fread(data, 1, size, from) != size) exit(2);
}

static std::map<const void*, std::string>& names() { static std::map<const void*, std::string> all; return all; }
struct Kernel { u64 registers, shared, parameters, sizes[61]; };
static Kernel describe(const void* f) {
  Kernel k;
  ask(Describe, 0, 0, names()[f].data(), names()[f].size());
  receive(&k, sizeof k);
  return k;
}
struct Shape { dim3 grid, block; size_t shared; };
static Shape pushed;
static int setting(const char* name) { return atoi(getenv(name)); }
}  // namespace host

#define SUCCEEDS(...) { __VA_ARGS__; return cudaSuccess; }

extern "C" {
void** __cudaRegisterFatBinary(void*) { static void* handle; return &handle; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFunction(void**, const char* f, char* name, const char*, int, uint3*, uint3*, dim3*, dim3*, int*) { host::names()[f] = name; }
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, CUstream_st*) SUCCEEDS(host::pushed = {grid, block, shared})
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void*)
    SUCCEEDS(*grid = host::pushed.grid, *block = host::pushed.block, *shared = host::pushed.shared)
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* f) SUCCEEDS(*kernel = (cudaKernel_t)f)

cudaError_t cudaLaunchKernel(const void* f, dim3 grid, dim3 block, void** args, size_t shared, cudaStream_t) {
  host::Kernel k = host::describe(f);  // which also names the kernel to launch
  dim3 shape[] = {grid, block};
  host::ask(host::Launch, shared, 0, shape, sizeof shape);
  for (unsigned i = 0; i < k.parameters; i++) host::send(args[i], k.sizes[i]);
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(cudaKernel_t f, dim3 grid, dim3 block, void** args, size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel((const void*)f, grid, block, args, shared, stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* f, void** args) {
  return cudaLaunchKernel(f, c->gridDim, c->blockDim, args, c->dynamicSmemBytes, c->stream);
}

cudaError_t cudaMalloc(void** p, size_t size) SUCCEEDS(host::ask(host::Allocate, 0, size), host::receive(p, 8))
cudaError_t cudaMemsetAsync(void* p, int value, size_t size, cudaStream_t) SUCCEEDS(host::ask(host::Fill, (size_t)p, size, &value, 1))
// Only a sort by no bits makes such a copy.
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t) { return cudaErrorNotSupported; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToDevice) SUCCEEDS(host::ask(host::Write, (size_t)to, size, from, size))
  if (kind == cudaMemcpyDeviceToHost) SUCCEEDS(host::ask(host::Read, (size_t)from, size), host::receive(to, size))
  return cudaErrorNotSupported;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* a, const void* f) {
  host::Kernel k = host::describe(f);
  *a = {};
  a->numRegs = k.registers, a->sharedSizeBytes = k.shared, a->maxThreadsPerBlock = 1024, a->maxDynamicSharedSizeBytes = 49152 - k.shared;
  a->ptxVersion = a->binaryVersion = host::setting("ARCH");
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrMaxGridDimX: SUCCEEDS(*value = 0x7fffffff)
    case cudaDevAttrMaxSharedMemoryPerBlock: SUCCEEDS(*value = 49152)
    case cudaDevAttrMultiProcessorCount: SUCCEEDS(*value = host::setting("SMS"))
    case cudaDevAttrComputeCapabilityMajor: SUCCEEDS(*value = host::setting("ARCH") / 10)
    case cudaDevAttrComputeCapabilityMinor: SUCCEEDS(*value = host::setting("ARCH") % 10)
    default: return cudaErrorNotSupported;
  }
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) SUCCEEDS(*blocks = 1)
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) SUCCEEDS()
cudaError_t cudaGetDevice(int* device) SUCCEEDS(*device = 0)
cudaError_t cudaGetDeviceCount(int* count) SUCCEEDS(*count = 1)
cudaError_t cudaSetDevice(int) SUCCEEDS()
cudaError_t cudaGetLastError() SUCCEEDS()
cudaError_t cudaPeekAtLastError() SUCCEEDS()
cudaError_t cudaStreamSynchronize(cudaStream_t) SUCCEEDS()
const char* cudaGetErrorString(cudaError_t) { return "not supported"; }
const char* cudaGetErrorName(cudaError_t) { return "not supported"; }
}
