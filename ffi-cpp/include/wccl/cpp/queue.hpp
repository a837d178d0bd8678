// The operations.
#pragma once

#include <wccl/cpp/buffer.hpp>
#include <wccl/cpp/stream.hpp>

#include <cstring>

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
  using Operation = bridge::Operation;

public:
  Queue(const bridge::Communicator& communicator, const Stream& stream, bridge::Group* group)
      : communicator_(communicator), stream_(*detail::Access::inner(stream)), group_(group) {}

  /// Every rank gets the reduction of all inputs.
  template <class In, class Out>
  void all_reduce(const In& input, Out&& output, ReductionOf<Out> reduction) const {
    submit(reducing(Operation::AllReduce, input, output, reduction));
  }
  /// Like all_reduce, and each rank combines the rounded result with its own bias.
  template <class In, class Bias, class Out>
  void all_reduce_bias(const In& input, const Bias& bias, Out&& output,
                       ReductionOf<Out> reduction) const {
    auto call = reducing(Operation::AllReduceBias, input, output, reduction);
    call.data_type = detail::type_of<Out, const Bias>();
    call.bias = detail::readable(bias);
    submit(call);
  }
  /// Every rank gets all inputs, in rank order.
  template <class In, class Out> void all_gather(const In& input, Out&& output) const {
    submit(moving(Operation::AllGather, input, output));
  }
  /// Each rank gets its part of the reduction of all inputs.
  template <class In, class Out>
  void reduce_scatter(const In& input, Out&& output, ReductionOf<Out> reduction) const {
    submit(reducing(Operation::ReduceScatter, input, output, reduction));
  }
  /// Every rank gets the root's input. The others' inputs are not looked at.
  template <class In, class Out> void broadcast(const In& input, Out&& output, size_t root) const {
    submit(moving(Operation::Broadcast, input, output, root));
  }
  /// The root gets the reduction of all inputs. The others' outputs are not touched.
  template <class In, class Out>
  void reduce(const In& input, Out&& output, ReductionOf<Out> reduction, size_t root) const {
    submit(reducing(Operation::Reduce, input, output, reduction, root));
  }
  /// Part p of rank r's input becomes part r of rank p's output.
  template <class In, class Out> void all_to_all(const In& input, Out&& output) const {
    submit(moving(Operation::AllToAll, input, output));
  }
  /// Like all_to_all, with parts of any length and place.
  template <class In, class Out>
  void all_to_all_v(const In& input, const Parts& sent, Out&& output, const Parts& received) const {
    auto call = moving(Operation::AllToAllV, input, output);
    call.sent = lend(sent);
    call.received = lend(received);
    submit(call);
  }
  /// The root gets all inputs, in rank order. The others' outputs are not touched.
  template <class In, class Out> void gather(const In& input, Out&& output, size_t root) const {
    submit(moving(Operation::Gather, input, output, root));
  }
  /// Each rank gets its part of the root's input. The others' inputs are not looked at.
  template <class In, class Out> void scatter(const In& input, Out&& output, size_t root) const {
    submit(moving(Operation::Scatter, input, output, root));
  }
  /// Each rank gets the sum of the inputs of the ranks up to and including itself.
  template <class In, class Out> void scan(const In& input, Out&& output) const {
    submit(moving(Operation::Scan, input, output));
  }
  /// Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros.
  template <class In, class Out> void exclusive_scan(const In& input, Out&& output) const {
    submit(moving(Operation::ExclusiveScan, input, output));
  }
  /// Pairs with the peer's next receive from this rank, and may wait for it.
  template <class In> void send(const In& input, size_t peer) const {
    Span<detail::ElementOf<const In>> none;
    submit(moving(Operation::Send, input, none, peer));
  }
  /// Pairs with the peer's next send to this rank, which has the same type and size.
  template <class Out> void recv(Out&& output, size_t peer) const {
    submit(moving(Operation::Recv, Span<detail::ElementOf<Out>>(), output, peer));
  }
  /// No rank's stream gets past this before every rank's has reached it.
  void barrier() const {
    Span<uint8_t> none;
    submit(moving(Operation::Barrier, none, none));
  }

private:
  template <class In, class Out>
  static bridge::Call moving(Operation operation, const In& input, Out& output, size_t rank = 0) {
    bridge::Call call{};
    call.operation = operation;
    call.data_type = detail::type_of<const In, Out>();
    call.input = detail::readable(input);
    call.output = detail::writable(output);
    call.rank = rank;
    return call;
  }
  template <class In, class Out>
  static bridge::Call reducing(Operation operation, const In& input, Out& output,
                               const ReductionOf<Out>& reduction, size_t root = 0) {
    auto call = moving(operation, input, output, root);
    call.reduction = detail::Access::inner(reduction);
    return call;
  }
  static bridge::Parts lend(const Parts& parts) {
    return {{parts.counts.data(), parts.counts.size()},
            {parts.offsets.data(), parts.offsets.size()}};
  }
  void submit(const bridge::Call& call) const {
    detail::checked([&] { bridge::submit(communicator_, stream_, group_, call); });
  }

  const bridge::Communicator& communicator_;
  const bridge::Stream& stream_;
  bridge::Group* group_;
};

} // namespace wccl
