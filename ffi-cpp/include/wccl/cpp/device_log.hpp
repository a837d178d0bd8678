// The host's end of the printf and trace in <wccl/device.h>.
#pragma once

#include <wccl/cpp/device.hpp>

namespace wccl {

/// Rings in pinned host memory, one for each warp. Keep it until the kernel has ended.
class DeviceLog {
public:
  DeviceLog(Device device, size_t warps, size_t bytes_per_warp)
      : inner_(detail::checked([&] {
          return bridge::new_device_log(detail::Access::inner(device), warps, bytes_per_warp);
        })) {}

  /// Give the kernel wccl::WaveLog{log.handle()}.
  uint64_t handle() const { return inner_->handle(); }
  /// Takes what was written since the last read. It works while a kernel is stuck.
  std::string read_text() {
    return std::string(detail::checked([&] { return inner_->read_text(); }));
  }

private:
  detail::Owner<bridge::DeviceLog> inner_;
};

} // namespace wccl
