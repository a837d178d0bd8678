// Reduce and cumsum on one device.
#pragma once

#include <wccl/cpp/buffer.hpp>
#include <wccl/cpp/stream.hpp>

namespace wccl {

/// A vector, or a row-major matrix and one of its axes. Sizes and strides count elements.
class Shape {
public:
  static Shape vector(size_t size) { return matrix(1, size, Axis::Columns); }
  static Shape matrix(size_t rows, size_t columns, Axis axis) {
    return Shape({rows, columns, axis, columns, columns});
  }

  /// Sets the distance between the starts of the input's rows.
  [[nodiscard]] Shape with_stride(size_t stride) const {
    return Shape({inner_.rows, inner_.columns, inner_.axis, stride, inner_.output_stride});
  }
  /// Sets the distance between the starts of the rows that a cumsum writes.
  [[nodiscard]] Shape with_output_stride(size_t stride) const {
    return Shape({inner_.rows, inner_.columns, inner_.axis, inner_.stride, stride});
  }

private:
  friend detail::Access;
  explicit Shape(bridge::Shape inner) : inner_(inner) {}
  bridge::Shape inner_;
};

/// The kind of running sum.
struct Cumsum {
  bool exclusive = false;
  bool reverse = false;
};

/// Calls are ordered on their stream, can be captured and allocate nothing. Those on one object
/// take turns, also across streams.
class Primitives {
public:
  explicit Primitives(Device device)
      : inner_(detail::checked(
            [&] { return bridge::new_primitives(detail::Access::inner(device)); })) {}

  /// Folds along the shape's axis by sum, prod, min or max.
  template <class In, class Out>
  void reduce(const Stream& stream, Operator op, Shape shape, const In& input, Out&& output) const {
    detail::checked(
        [&] { inner_->reduce(*detail::Access::inner(stream), job(shape, input, output), op); });
  }
  /// Writes the running sums along the shape's axis. In place, the two strides must be equal.
  template <class In, class Out>
  void cumsum(const Stream& stream, Cumsum kind, Shape shape, const In& input, Out&& output) const {
    detail::checked([&] {
      inner_->cumsum(*detail::Access::inner(stream), job(shape, input, output), kind.exclusive,
                     kind.reverse);
    });
  }

private:
  template <class In, class Out> static bridge::Job job(Shape shape, const In& input, Out& output) {
    return {detail::type_of<const In, Out>(), detail::Access::inner(shape), detail::readable(input),
            detail::writable(output)};
  }

  detail::Owner<bridge::Primitives> inner_;
};

} // namespace wccl
