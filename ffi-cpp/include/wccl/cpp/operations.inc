// Code generated from core/src/operations by `make generate`. DO NOT EDIT.

/// Every rank gets the reduction of all inputs.
template <class In, class Out>
void all_reduce(const In& input, Out&& output, ReductionOf<Out> reduction) const {
  submit(0, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, detail::Access::inner(reduction), {});
}

/// Like all_reduce, and each rank combines the rounded result with its own bias.
template <class In, class Bias, class Out>
void all_reduce_bias(const In& input, const Bias& bias, Out&& output,
                     ReductionOf<Out> reduction) const {
  submit(1, detail::type_of<const In, const Bias, Out>(),
         {detail::readable(input), detail::readable(bias), detail::writable(output)}, {},
         detail::Access::inner(reduction), {});
}

/// Every rank gets all inputs, in rank order.
template <class In, class Out> void all_gather(const In& input, Out&& output) const {
  submit(2, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, {});
}

/// Each rank gets its part of the reduction of all inputs.
template <class In, class Out>
void reduce_scatter(const In& input, Out&& output, ReductionOf<Out> reduction) const {
  submit(3, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, detail::Access::inner(reduction), {});
}

/// Every rank gets the root's input. The others' inputs are not looked at.
template <class In, class Out> void broadcast(const In& input, Out&& output, size_t root) const {
  submit(4, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, root);
}

/// The root gets the reduction of all inputs. The others' outputs are not touched.
template <class In, class Out>
void reduce(const In& input, Out&& output, ReductionOf<Out> reduction, size_t root) const {
  submit(5, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, detail::Access::inner(reduction), root);
}

/// Part p of rank r's input becomes part r of rank p's output.
template <class In, class Out> void all_to_all(const In& input, Out&& output) const {
  submit(6, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, {});
}

/// Like all_to_all, with parts of any length and place.
template <class In, class Out>
void all_to_all_v(const In& input, const Parts& sent, Out&& output, const Parts& received) const {
  submit(7, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {lend(sent), lend(received)}, {}, {});
}

/// The root gets all inputs, in rank order. The others' outputs are not touched.
template <class In, class Out> void gather(const In& input, Out&& output, size_t root) const {
  submit(8, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, root);
}

/// Each rank gets its part of the root's input. The others' inputs are not looked at.
template <class In, class Out> void scatter(const In& input, Out&& output, size_t root) const {
  submit(9, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, root);
}

/// Pairs with the peer's next receive from this rank, and may wait for it.
template <class In> void send(const In& input, size_t peer) const {
  submit(10, detail::type_of<const In>(), {detail::readable(input)}, {}, {}, peer);
}

/// Pairs with the peer's next send to this rank, which has the same type and length.
template <class Out> void recv(Out&& output, size_t peer) const {
  submit(11, detail::type_of<Out>(), {detail::writable(output)}, {}, {}, peer);
}

/// No rank's stream gets past this before every rank's has reached it.
void barrier() const { submit(12, DataType::U8, {}, {}, {}, {}); }

/// Each rank gets the sum of the inputs of the ranks up to and including itself.
template <class In, class Out> void scan(const In& input, Out&& output) const {
  submit(13, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, {});
}

/// Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros.
template <class In, class Out> void exclusive_scan(const In& input, Out&& output) const {
  submit(14, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {}, {}, {});
}

/// Sums the inputs, adds that to the residual, and gives each rank the RMS norm of every row.
template <class In, class Residual, class Out>
void all_reduce_norm(const In& input, Residual&& residual, Out&& output,
                     const Norm<detail::ElementOf<const In>>& norm) const {
  submit(15, detail::type_of<const In, detail::Given<Residual, const In>>(),
         {detail::readable(input), detail::optional(residual), detail::writable(output),
          detail::readable(norm.weight), detail::writable(norm.scales)},
         {}, {}, {}, {norm.epsilon, norm.weight_offset, detail::type_of<Out>()});
}

/// Like all_gather, with parts of any length and place.
template <class In, class Out>
void all_gather_v(const In& input, Out&& output, const Parts& received) const {
  submit(16, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {lend(received)}, {}, {});
}

/// Like reduce_scatter, with parts of any length and place.
template <class In, class Out>
void reduce_scatter_v(const In& input, const Parts& sent, Out&& output,
                      ReductionOf<Out> reduction) const {
  submit(17, detail::type_of<const In, Out>(), {detail::readable(input), detail::writable(output)},
         {lend(sent)}, detail::Access::inner(reduction), {});
}

/// Sends each token's row once to every rank that has any of its experts. The output has room for
/// the capacity of all ranks, and gets the rows in the order of rank and token.
template <class In, class Out>
void dispatch(const In& input, Out&& output, const Routing& routing) const {
  route(18, detail::type_of<const In, Out>(), detail::readable(input), detail::writable(output),
        routing);
}

/// Sends the rows of a dispatch back, and gives each token the sum of its own in rank order.
template <class In, class Out>
void combine(const In& input, Out&& output, const Routing& routing) const {
  route(19, detail::type_of<const In, Out>(), detail::readable(input), detail::writable(output),
        routing);
}
