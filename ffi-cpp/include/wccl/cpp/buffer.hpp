// Owned memory on a device.
#pragma once

#include <wccl/cpp/span.hpp>

#include <vector>

namespace wccl {

/// Move-only. Destroying it lets queued work that uses it finish first.
template <class T> class Buffer {
public:
  /// `size` zeros.
  Buffer(Device device, size_t size) : Buffer(device, size, false) {}
  Buffer(Device device, const std::vector<T>& host) : Buffer(device, host.size()) {
    copy_from(host);
  }
  /// `size` zeros in memory that is made for Communicator::register_buffer.
  static Buffer shareable(Device device, size_t size) { return Buffer(device, size, true); }

  Device device() const noexcept { return device_; }
  size_t size() const noexcept { return size_; }
  T* data() { return reinterpret_cast<T*>(inner_->address()); }
  const T* data() const { return reinterpret_cast<T*>(inner_->address()); }
  Span<T> span() { return {data(), size_, device_}; }
  Span<const T> span() const { return {data(), size_, device_}; }

  /// These copy at once, and do not wait for streams: synchronize first.
  template <class Host> void copy_from(const Host& host) { detail::copy(nullptr, host, *this); }
  template <class Host> void copy_to(Host&& host) const { detail::copy(nullptr, *this, host); }
  std::vector<T> to_vector() const {
    std::vector<T> host(size_);
    copy_to(host);
    return host;
  }

private:
  Buffer(Device device, size_t size, bool shareable)
      : inner_(detail::checked([&] {
          return bridge::new_buffer(detail::Access::inner(device), Element<T>::value, size,
                                    shareable);
        })),
        device_(device), size_(size) {}

  detail::Owner<bridge::Buffer> inner_;
  Device device_;
  size_t size_;
};

} // namespace wccl
