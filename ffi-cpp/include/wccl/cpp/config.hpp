// What joining takes.
#pragma once

#include <wccl/cpp/error.hpp>

#include <array>
#include <string_view>

namespace wccl {

namespace detail {
inline rust::Slice<const uint8_t> bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
} // namespace detail

/// The settings of one communicator. One left unset comes from the environment.
class Config {
public:
  Config() : inner_(bridge::new_config()) {}
  Config(const Config& other) : inner_(other.inner_->duplicate()) {}
  Config& operator=(const Config& other) {
    inner_ = detail::Owner(other.inner_->duplicate());
    return *this;
  }

  /// Takes the names and values of the environment: set("timeout", "30 s").
  Config& set(std::string_view name, std::string_view value) {
    detail::checked([&] { inner_->set(detail::bytes(name), detail::bytes(value)); });
    return *this;
  }
  /// Makes joining with this config or a copy of it fail, from now on. Any thread may call it.
  void cancel() const { inner_->cancel(); }

private:
  friend detail::Access;
  detail::Owner<bridge::Config> inner_;
};

/// Where ranks meet, and their secret. Carry its bytes to every rank.
struct UniqueId {
  std::array<uint8_t, 128> bytes;

  /// This process need not be a rank, but must live until they have joined.
  static UniqueId create() { return {detail::checked(bridge::new_unique_id)}; }
};

/// Nothing if no launcher started this process.
inline std::optional<Launcher> detect_launcher() {
  const auto found = detail::checked(bridge::detect_launcher);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

} // namespace wccl
