// Times the copy engines moving what two ranks' all-reduce moves through host memory: each size
// twice to the host and twice back, both ways at once. Prints lines like those of `wccl perf
// --json`.
//
//   nvcc -O2 scripts/bench/pcie.cu -o pcie && ./pcie 4194304 33554432
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

static void require(cudaError_t code) {
  if (code == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(code));
  exit(1);
}

int main(int count, char** arguments) {
  constexpr int kCalls = 10, kSamples = 7;
  cudaStream_t out, in;
  require(cudaStreamCreateWithFlags(&out, cudaStreamNonBlocking));
  require(cudaStreamCreateWithFlags(&in, cudaStreamNonBlocking));
  for (int index = 1; index < count; index++) {
    const size_t size = strtoull(arguments[index], nullptr, 10), each_way = 2 * size;
    char *host, *device;
    require(cudaMallocHost(&host, 2 * each_way));
    require(cudaMalloc(&device, 2 * each_way));
    double micros[kSamples];
    for (double& sample : micros) {
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < kCalls; call++) {
        require(cudaMemcpyAsync(host, device, each_way, cudaMemcpyDefault, out));
        require(
            cudaMemcpyAsync(device + each_way, host + each_way, each_way, cudaMemcpyDefault, in));
      }
      require(cudaDeviceSynchronize());
      sample = (std::chrono::steady_clock::now() - start).count() / 1e3 / kCalls;
    }
    std::sort(micros, micros + kSamples);
    printf(R"({"results": [{"library": "copy", "ranks": 2, "size": %zu, "time_us": %.3f}]})"
           "\n",
           size, micros[kSamples / 2]);
    require(cudaFreeHost(host));
    require(cudaFree(device));
  }
}
