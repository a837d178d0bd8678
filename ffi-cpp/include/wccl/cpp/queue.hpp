// The operations.
#pragma once

#include <wccl/cpp/buffer.hpp>
#include <wccl/cpp/stream.hpp>

#include <cstring>
#include <initializer_list>

namespace wccl {

/// How a reduction of T combines values: an Operator, or a premultiplied sum.
template <class T> class Reduction {
public:
  Reduction(Operator op) : inner_{op, bridge::Scalar::None, 0, {}} {}
  explicit Reduction(bridge::Reduction inner) : inner_(inner) {}

private:
  friend detail::Access;
  bridge::Reduction inner_;
};

/// The sum of each rank's values times its scalar.
template <class T> Reduction<T> premultiplied(T scalar) {
  static_assert(sizeof scalar <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &scalar, sizeof scalar);
  return Reduction<T>({Operator::Sum, bridge::Scalar::Bits, bits, {}});
}

/// The same, with one element on the device that is read when the call runs.
template <class Memory> auto premultiplied_by(const Memory& scalar) {
  return Reduction<detail::ElementOf<const Memory>>(
      {Operator::Sum, bridge::Scalar::At, 0, detail::readable(scalar)});
}

/// How all_reduce_norm norms each row, which is as long as the weight.
template <class T> struct Norm {
  template <class Memory>
  Norm(const Memory& weight, float epsilon) : weight(detail::view(weight)), epsilon(epsilon) {}

  Span<const T> weight;
  float epsilon;
  /// Added to each weight: 1 for Gemma.
  float weight_offset = 0;
  /// Unless empty, it gets a scale for each row, and the output holds the device's fp8 or uint8_t.
  Span<float> scales;
};
template <class Memory> Norm(const Memory&, float) -> Norm<detail::ElementOf<const Memory>>;

/// Where each rank's part lies in a buffer of all_to_all_v, in elements.
struct Parts {
  std::vector<size_t> counts, offsets;
};

/// Where calls go. Communicator::on and Group::on make one, which must not outlive their arguments.
///
/// Counts come from the buffers' sizes. For a call in place pass one buffer twice, or where the
/// sizes differ, this rank's subspan of it. On a GPU a call returns once it is queued, and
/// Communicator::synchronize tells how it went. On the CPU it is complete.
class [[nodiscard]] Queue {
  template <class Memory> using ReductionOf = Reduction<detail::ElementOf<Memory>>;

public:
  Queue(const bridge::Communicator& communicator, const Stream& stream, bridge::Group* group)
      : communicator_(communicator), stream_(*detail::Access::inner(stream)), group_(group) {}

  // A member for each operation: all_reduce, all_gather, send and the rest.
#include <wccl/cpp/operations.inc>

private:
  static bridge::Parts lend(const Parts& parts) {
    return {{parts.counts.data(), parts.counts.size()},
            {parts.offsets.data(), parts.offsets.size()}};
  }
  void submit(uint8_t operation, DataType type, std::initializer_list<bridge::Span> spans,
              std::initializer_list<bridge::Parts> parts, const bridge::Reduction& reduction,
              size_t rank, const bridge::Norm& norm = {}) const {
    const bridge::Call call{
        operation, type, {spans.begin(), spans.size()}, {parts.begin(), parts.size()}, reduction,
        rank,      norm};
    detail::checked([&] { bridge::submit(communicator_, stream_, group_, call); });
  }

  const bridge::Communicator& communicator_;
  const bridge::Stream& stream_;
  bridge::Group* group_;
};

} // namespace wccl
