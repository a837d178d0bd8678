// CUB's scan and sum of floats, for primitives.py to load.
//
//   nvcc -O2 -arch=native -shared -Xcompiler -fPIC scripts/bench/cub.cu -o libcub.so

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

extern "C" int cub_cumsum(void* scratch, size_t bytes, const float* input, float* output, int count,
                          cudaStream_t stream) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, input, output, count, stream);
}

extern "C" int cub_sum(void* scratch, size_t bytes, const float* input, float* output, int count,
                       cudaStream_t stream) {
  return cub::DeviceReduce::Sum(scratch, bytes, input, output, count, stream);
}
