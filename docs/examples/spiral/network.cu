// A dense network with tanh between its layers, trained on the whole batch by gradient descent.
// A layer's weights are (inputs + 1) x outputs, and their last row is the bias.

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void forward(const float *x, const float *w, float *y, int rows, int inputs, int outputs, bool squash) {
  int i = thread_index(), row = i / outputs, column = i % outputs;
  if (row >= rows) return;
  float sum = w[inputs * outputs + column];
  for (int k = 0; k < inputs; k++) sum += x[row * inputs + k] * w[k * outputs + column];
  y[i] = squash ? tanhf(sum) : sum;
}

// One block, with a thread for each row and a power of two of them. It appends
// the mean cross-entropy to history, and gives its gradient at the logits.
__global__ void loss(const float *logits, const int *labels, float *gradient, int classes, float *history, int *step) {
  extern __shared__ float partial[];
  int row = threadIdx.x, rows = blockDim.x;
  const float *z = logits + row * classes;
  float top = z[0], total = 0;
  for (int c = 1; c < classes; c++) top = fmaxf(top, z[c]);
  for (int c = 0; c < classes; c++) total += expf(z[c] - top);
  for (int c = 0; c < classes; c++) gradient[row * classes + c] = (expf(z[c] - top) / total - (c == labels[row])) / rows;
  partial[row] = logf(total) + top - z[labels[row]];
  for (int half = rows / 2; half > 0; half /= 2) {
    __syncthreads();
    if (row < half) partial[row] += partial[row + half];
  }
  if (row == 0) history[(*step)++] = partial[0] / rows;
}

// Carries the gradient at a layer's outputs back through the tanh that made its inputs.
__global__ void backward(const float *x, const float *w, const float *dy, float *dx, int rows, int inputs, int outputs) {
  int i = thread_index(), row = i / inputs, k = i % inputs;
  if (row >= rows) return;
  float sum = 0;
  for (int c = 0; c < outputs; c++) sum += dy[row * outputs + c] * w[k * outputs + c];
  dx[i] = sum * (1 - x[i] * x[i]);
}

__global__ void descend(const float *x, float *w, const float *dy, int rows, int inputs, int outputs, float rate) {
  int i = thread_index(), k = i / outputs, column = i % outputs;
  if (k > inputs) return;
  float sum = 0;
  for (int row = 0; row < rows; row++) sum += (k < inputs ? x[row * inputs + k] : 1) * dy[row * outputs + column];
  w[i] -= rate * sum;
}
