// Must compile: the two headers share a namespace, and some types.

#include <wccl.hpp>
#include <wccl/device.h>
#include <wccl/number.h>

WCCL_DEVICE void report(wccl::WaveLog log, const wccl::Bf16* values) {
  log.printf("%f\n", wccl::Number<wccl::Bf16>().widen(values[0]));
}

void prepare(wccl::DeviceLog& reader, wccl::Buffer<wccl::Bf16>& buffer) {
  [[maybe_unused]] const wccl::WaveLog log{reader.handle()};
  [[maybe_unused]] const auto shape = wccl::Shape::matrix(1, buffer.size(), wccl::Axis::Rows);
}
