// Where a rank's buffers live and its work runs.
#pragma once

#include <wccl/cpp/error.hpp>

namespace wccl {

/// The CPU or one GPU. No call changes the thread's current GPU.
class Device {
public:
  static Device cpu() { return Device({Backend::Cpu, 0}); }
  /// On the CPU, any index is the host.
  static Device open(Backend backend, size_t index) {
    return Device(detail::checked([&] { return bridge::open_device(backend, index); }));
  }
  /// The calling thread's current GPU, or else GPU 0, or the CPU if there is no GPU.
  static Device current(Backend backend = Backend::Auto) {
    return Device(detail::checked([&] { return bridge::current_device(backend); }));
  }
  static size_t count(Backend backend = Backend::Auto) {
    return detail::checked([&] { return bridge::count_devices(backend); });
  }

  explicit Device(bridge::Device inner) : inner_(inner) {}

  Backend backend() const noexcept { return inner_.backend; }
  size_t index() const noexcept { return inner_.index; }
  /// "cpu" or "hip:0", say.
  std::string name() const {
    return std::string(detail::checked([&] { return bridge::device_name(inner_); }));
  }
  /// The fp8 that a norm writes here.
  DataType fp8() const {
    return detail::checked([&] { return bridge::device_fp8(inner_); });
  }
  /// Nothing for the CPU.
  std::optional<GpuInfo> info() const {
    const auto found = detail::checked([&] { return bridge::gpu_info(inner_); });
    return found.empty() ? std::nullopt : std::optional(found[0]);
  }

  bool operator==(const Device& other) const noexcept { return inner_ == other.inner_; }
  bool operator!=(const Device& other) const noexcept { return inner_ != other.inner_; }

private:
  friend detail::Access;
  bridge::Device inner_;
};

} // namespace wccl
