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

/// Where dispatch sends each token, and what goes with it. A rank receives up to ranks x capacity
/// rows. combine reads only the members up to the handle.
struct Routing {
  /// Of all ranks together, on which they lie in equal runs.
  size_t experts = 0;
  /// Ids for each token, and the most tokens that a rank may have.
  size_t top_k = 0, capacity = 0;
  /// Each token's experts, with -1 for none.
  Span<const int32_t> ids;
  /// Ranks x (capacity + 1) numbers, which a dispatch writes and its combine reads.
  Span<int32_t> handle;
  /// Gets the rows from each rank, and then their sum.
  Span<int32_t> counts;
  /// Gets each row's ids, and -1 for the rows that stay empty.
  Span<int32_t> received_ids;
  /// Optional: a weight for each id, and as many scales for each token.
  Span<const float> weights, scales;
  Span<float> received_weights, received_scales;
};

/// Where each rank's part lies in a buffer of all_to_all_v or the like, in elements.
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
              size_t rank, const bridge::Norm& norm = {},
              const bridge::Experts& experts = {}) const {
    const bridge::Call call{operation,
                            type,
                            {spans.begin(), spans.size()},
                            {parts.begin(), parts.size()},
                            reduction,
                            rank,
                            norm,
                            experts};
    detail::checked([&] { bridge::submit(communicator_, stream_, group_, call); });
  }

  void route(uint8_t operation, DataType type, bridge::Span input, bridge::Span output,
             const Routing& routing) const {
    using detail::readable;
    submit(operation, type,
           {input, output, readable(routing.ids), readable(routing.handle),
            readable(routing.counts), readable(routing.received_ids), readable(routing.weights),
            readable(routing.received_weights), readable(routing.scales),
            readable(routing.received_scales)},
           {}, {}, {}, {}, {routing.experts, routing.top_k, routing.capacity});
  }

  const bridge::Communicator& communicator_;
  const bridge::Stream& stream_;
  bridge::Group* group_;
};

} // namespace wccl
