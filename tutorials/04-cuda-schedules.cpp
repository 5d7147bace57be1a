// Calls the product that 04-cuda-schedules.ts builds. On a GPU: nvcc 04-cuda-schedules.cpp model.cu -I.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#include "model.h"

static void check(int code) {
  if (code == 0) return;
  fprintf(stderr, "%s\n", product_error(code));
  exit(1);
}

static float *to_device(const std::vector<float> &values) {
  float *pointer;
  check(-cudaMalloc(&pointer, values.size() * sizeof(float)));
  check(-cudaMemcpy(pointer, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  return pointer;
}

int main() {
  // model.h lists the inputs, the outputs and the dimensions that are chosen for each run.
  const int64_t dims[PRODUCT_DIM_COUNT] = {50};
  int64_t shape[2];
  size_t bytes;
  void *workspace;
  product_t *model;
  check(product_create(nullptr, 0, &model));
  check(product_output_shape(dims, 0, shape));
  check(product_workspace_bytes(dims, &bytes));
  check(-cudaMalloc(&workspace, bytes));

  std::vector<float> c(shape[0] * shape[1]);
  const void *inputs[] = {to_device(std::vector<float>(dims[0] * 72, 2)), to_device(std::vector<float>(72 * 40, 3))};
  void *outputs[] = {to_device(c)};
  check(product_run(model, inputs, outputs, dims, workspace, nullptr));
  check(product_check(model, workspace, nullptr));
  check(-cudaMemcpy(c.data(), outputs[0], c.size() * sizeof(float), cudaMemcpyDeviceToHost));
  printf("%d x %d, from %g to %g\n", int(shape[0]), int(shape[1]), c.front(), c.back());
  product_destroy(model);
}
