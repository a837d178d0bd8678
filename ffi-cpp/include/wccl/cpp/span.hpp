// Typed views of host and device memory.
#pragma once

#include <wccl/cpp/device.hpp>
#include <wccl/cpp/element.hpp>

#include <iterator>

namespace wccl {

/// Elements that something else owns. Every argument that takes a span also takes a Buffer, and a
/// host container such as std::vector, std::array or std::span.
template <class T> class Span {
public:
  /// No elements: for the buffer that only the root has.
  Span() = default;
  /// A raw pointer, which is taken to be valid on the device of the call.
  Span(T* data, size_t size) : inner_{{Backend::Auto, 0}, uintptr_t(data), size} {}
  /// A raw pointer that a call on another device refuses.
  Span(T* data, size_t size, Device device)
      : inner_{detail::Access::inner(device), uintptr_t(data), size} {}

  operator Span<const T>() const { return Span<const T>(inner_); }

  T* data() const noexcept { return reinterpret_cast<T*>(inner_.address); }
  size_t size() const noexcept { return inner_.len; }

  Span subspan(size_t offset, size_t count) const {
    if (offset > size() || count > size() - offset)
      throw Error(ErrorKind::InvalidArgument, std::to_string(count) + " elements at " +
                                                  std::to_string(offset) + " do not fit in " +
                                                  std::to_string(size()));
    return Span(bridge::Span{inner_.device, uintptr_t(data() + offset), count});
  }

private:
  friend detail::Access;
  template <class> friend class Span;
  explicit Span(bridge::Span inner) : inner_(inner) {}
  bridge::Span inner_{};
};

template <class T> class Buffer;

namespace detail {

template <class T> Span<T> view(const Span<T>& span) { return span; }
template <class T> Span<T> view(Buffer<T>& buffer) { return buffer.span(); }
template <class T> Span<const T> view(const Buffer<T>& buffer) { return buffer.span(); }
template <class Container, class = decltype(std::begin(std::declval<Container&>()))>
auto view(Container& host) {
  return Span(std::data(host), std::size(host), Device::cpu());
}

template <class Memory>
using Pointee = std::remove_pointer_t<decltype(view(std::declval<Memory&>()).data())>;
template <class Memory> using ElementOf = std::remove_const_t<Pointee<Memory>>;

template <class First, class... Rest> constexpr DataType type_of() {
  static_assert((std::is_same_v<ElementOf<First>, ElementOf<Rest>> && ...),
                "the buffers of a call must have one element type");
  return Element<ElementOf<First>>::value;
}

template <class Memory> bridge::Span readable(const Memory& memory) {
  return Access::inner(view(memory));
}

template <class Memory> bridge::Span writable(Memory& memory) {
  static_assert(!std::is_const_v<Pointee<Memory>>, "the output of a call must not be const");
  return Access::inner(view(memory));
}

/// A buffer that may be left out is nullptr then.
template <class Memory> bridge::Span optional(Memory& memory) { return writable(memory); }
inline bridge::Span optional(std::nullptr_t&) { return {}; }
template <class Memory, class Else>
using Given = std::conditional_t<std::is_null_pointer_v<std::decay_t<Memory>>, Else, Memory>;

template <class From, class To> void copy(const bridge::Stream* stream, const From& from, To& to) {
  checked([&] { bridge::copy(stream, type_of<const From, To>(), readable(from), writable(to)); });
}

} // namespace detail
} // namespace wccl
