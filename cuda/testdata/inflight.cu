// These cases use memory while work is in flight. Some are bugs, and the rest only look so.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "check.h"

const int N = 64 << 10, BYTES = N * sizeof(int);
static int *device, *pinned, *managed;
static cudaStream_t first, second;
static volatile int sink;

__global__ void number(int *data) { data[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x + 1; }

__managed__ int variable[N];

__global__ void number_variable() { variable[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x; }

__global__ void number_alone(int *data, int n) {
  for (int i = 0; i < n; i++) data[i] = i;
}

template <class Flag>
__global__ void number_and_tell(int *data, Flag *flag) {
  for (int i = threadIdx.x; i < N; i += blockDim.x) data[i] = 1;
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *flag = 1;
}

__global__ void wait_and_number(volatile int *flag, int *data) {
  while (*flag == 0) continue;
  data[threadIdx.x] = 2;
}

static void look_at(const int *data) { sink = *(volatile const int *)data; }

static void download(int *to, int bytes) { OK(cudaMemcpyAsync(to, device, bytes, cudaMemcpyDeviceToHost, first)); }

static void upload() { OK(cudaMemcpyAsync(device, pinned, BYTES, cudaMemcpyHostToDevice, first)); }

template <class Flag>
static void poll() {
  int *flag;
  OK(cudaMallocHost(&flag, 64));
  *flag = 0;
  number_and_tell<Flag><<<1, 64, 0, first>>>(managed, flag);
  while (*(volatile int *)flag == 0) continue;
  TRUE(managed[N / 2] == 1);
}

// It makes the buffers and streams, and at the end of a case waits for all work.
struct Scene {
  Scene() {
    OK(cudaMalloc(&device, BYTES));
    OK(cudaMallocHost(&pinned, BYTES));
    OK(cudaMallocManaged(&managed, BYTES));
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaMemset(device, 1, BYTES));
    std::fill_n(pinned, N, 0);
    std::fill_n(managed, N, 0);
    OK(cudaDeviceSynchronize());
  }
  ~Scene() { cudaDeviceSynchronize(); }
};

// The first launch must not let the program post the second.
CASE(reads_a_variable_again) {
  Scene scene;
  for (int i = 0; i < 2; i++) {
    OK(cudaDeviceSynchronize());
    number_variable<<<N / 256, 256, 0, first>>>();
  }
  look_at(variable + N / 2);
}

CASE(overwrites_source) {
  Scene scene;
  upload();
  pinned[100] = 7;
}

CASE(reads_destination) {
  Scene scene;
  download(pinned, BYTES);
  look_at(pinned + N / 2);
}

CASE(reads_managed) {
  Scene scene;
  for (int i = 0; i < 3; i++) {
    OK(cudaDeviceSynchronize());
    number<<<N / 256, 256>>>(managed);
  }
  look_at(managed);
}

CASE(reads_small_managed) {
  Scene scene;
  int *small;
  OK(cudaMallocManaged(&small, 400));
  number_alone<<<1, 1>>>(small, 100);
  look_at(small + 9);
}

CASE(reads_a_variable) {
  Scene scene;
  variable[0] = 1;
  number_variable<<<N / 256, 256>>>();
  look_at(variable + N / 2);
}

CASE(reads_registered) {
  Scene scene;
  int *block = (int *)malloc(BYTES);
  OK(cudaHostRegister(block, BYTES, 0));
  download(block, BYTES);
  look_at(block + N / 2);
}

CASE(reads_and_exits) {
  Scene scene;
  download(pinned, BYTES);
  look_at(pinned);
  exit(0);
}

CASE(writes_destination_to_a_pipe) {
  Scene scene;
  int ends[2];
  OK(pipe(ends));
  download(pinned, BYTES);
  EXPECT(write(ends[1], pinned, 100), 100);
}

CASE(waits_for_the_wrong_stream) {
  Scene scene;
  download(pinned, BYTES);
  OK(cudaStreamSynchronize(second));
  look_at(pinned);
}

CASE(frees_too_early) {
  Scene scene;
  int *data;
  OK(cudaMallocAsync(&data, BYTES, first));
  OK(cudaStreamSynchronize(first));
  number<<<N / 256, 256, 0, second>>>(data);
  OK(cudaFreeAsync(data, first));
}

CASE(uses_before_allocation) {
  Scene scene;
  int *data;
  OK(cudaMallocAsync(&data, BYTES, first));
  number<<<1, 32, 0, second>>>(data);
}

CASE(uses_after_free) {
  Scene scene;
  int *data;
  OK(cudaMallocAsync(&data, BYTES, first));
  OK(cudaFreeAsync(data, first));
  number<<<1, 32, 0, first>>>(data);
}

CASE(copies_onto_itself) {
  Scene scene;
  OK(cudaMemcpy(device + 1, device, 64, cudaMemcpyDeviceToDevice));
}

CASE(waits) {
  Scene scene;
  download(pinned, BYTES);
  OK(cudaStreamSynchronize(first));
  look_at(pinned);
  upload();
}

CASE(queries) {
  Scene scene;
  download(pinned, BYTES);
  while (cudaStreamQuery(first) != cudaSuccess) continue;
  look_at(pinned);
}

CASE(uses_the_other_part) {
  Scene scene;
  for (int split : {5, 1024, 3000, N / 2}) {
    download(pinned, split * 4);
    look_at(pinned + split);
    OK(cudaStreamSynchronize(first));
    number<<<1, 32>>>(managed + split);
    look_at(managed + split - 1);
    managed[split + 32]++;
    download(pinned + split, BYTES - split * 4);
    look_at(pinned + split - 1);
    OK(cudaDeviceSynchronize());
  }
}

CASE(reads_the_source) {
  Scene scene;
  upload();
  look_at(pinned);
}

CASE(polls_a_volatile_flag) {
  Scene scene;
  poll<volatile int>();
}

CASE(polls_a_plain_flag) {
  Scene scene;
  poll<int>();
}

CASE(polls_a_copied_flag) {
  Scene scene;
  int *flag;
  OK(cudaMallocHost(&flag, 4));
  download(pinned, BYTES);
  download(flag, 4);
  while (*(volatile int *)flag == 0) continue;
  look_at(pinned);
}

CASE(is_waited_for) {
  Scene scene;
  int *data;
  OK(cudaMallocManaged(&data, 128));
  wait_and_number<<<1, 32, 0, first>>>(pinned, data);
  data[3] = 1;
  __atomic_store_n(pinned, 1, __ATOMIC_RELEASE);
}

CASE(uses_a_callback) {
  Scene scene;
  download(pinned, BYTES);
  OK(cudaLaunchHostFunc(first, [](void *) { usleep(20000), std::fill_n(pinned, N, pinned[0] + 1); }, nullptr));
  upload();
  download(pinned, BYTES);
}

CASE(has_a_thread_for_each_part) {
  Scene scene;
  auto work = [](int *part, cudaStream_t stream) {
    for (int i = 0; i < 50; i++) {
      std::fill_n(part, N / 2, i);
      OK(cudaMemcpyAsync(part, device, BYTES / 2, cudaMemcpyDeviceToHost, stream));
      OK(cudaStreamSynchronize(stream));
    }
  };
  std::thread other(work, pinned, first);
  work(pinned + N / 2, second);
  other.join();
}

CASE(makes_system_calls) {
  Scene scene;
  signal(SIGSEGV, [](int) { _exit(9); });
  download(pinned, 4096);
  EXPECT(read(open("/dev/zero", O_RDONLY), pinned + 1024, 8192), 8192);
}
