// Exceptions, and ownership of the objects behind the bridge.
#pragma once

#include <wccl/cpp/bridge.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace wccl {

/// What every function here throws.
class Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string& message, std::optional<size_t> rank = {})
      : std::runtime_error(message), kind_(kind), rank_(rank) {}

  ErrorKind kind() const noexcept { return kind_; }
  /// The rank at fault, where one is known.
  std::optional<size_t> rank() const noexcept { return rank_; }

private:
  ErrorKind kind_;
  std::optional<size_t> rank_;
};

/// The library's version, such as "0.1.0".
inline std::string version() { return std::string(bridge::version()); }

namespace detail {

// Calls across the bridge, and turns its exception into ours.
template <class Call> auto checked(Call&& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const bridge::Failure failure = bridge::last_failure();
    throw Error(failure.kind, error.what(),
                failure.has_rank ? std::optional(failure.rank) : std::nullopt);
  }
}

// Like rust::Box, but use after a move is an error and not a crash.
template <class T> class Owner {
public:
  explicit Owner(rust::Box<T> box) : object_(box.into_raw()) {}

  explicit operator bool() const noexcept { return object_ != nullptr; }
  T* operator->() const { return &**this; }
  T& operator*() const {
    if (!object_) throw Error(ErrorKind::InvalidUsage, "the object was moved from");
    return *object_;
  }

private:
  struct Drop {
    void operator()(T* object) const noexcept { rust::Box<T>::from_raw(object); }
  };
  std::unique_ptr<T, Drop> object_;
};

// Lets our classes reach each other's bridge objects, with no public accessor.
struct Access {
  template <class Wrapper> static auto& inner(const Wrapper& wrapper) { return wrapper.inner_; }
};

} // namespace detail
} // namespace wccl
