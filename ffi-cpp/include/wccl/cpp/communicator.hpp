// Ranks, and groups of calls.
#pragma once

#include <wccl/cpp/config.hpp>
#include <wccl/cpp/queue.hpp>

namespace wccl {

/// Keeps a buffer registered. Destroy it after the calls on that buffer, and before the buffer.
class [[nodiscard]] Registration {
public:
  explicit Registration(rust::Box<bridge::Registration> inner) : inner_(std::move(inner)) {}

  /// Whether every peer has mapped it. If not, calls take the ordinary path, with the same results.
  bool is_mapped() const { return inner_->is_mapped(); }

private:
  detail::Owner<bridge::Registration> inner_;
};

/// One rank. Move-only; the destructor closes it. Its functions are safe to call from any thread.
/// After the first failure every call throws that error, and `shrink` makes a fresh one.
class Communicator {
  using Access = detail::Access;

public:
  /// Joins the ranks that were given the same id. Returns once all `size` have.
  static Communicator join(const UniqueId& id, size_t rank, size_t size, Device device,
                           const Config& config = {}) {
    return adopt([&] {
      return bridge::join(id.bytes, rank, size, Access::inner(device), *Access::inner(config));
    });
  }
  /// Joins at "host:port", where rank 0 listens.
  static Communicator connect(std::string_view address, size_t rank, size_t size, Device device,
                              const Config& config = {}) {
    return adopt([&] {
      return bridge::connect(detail::bytes(address), rank, size, Access::inner(device),
                             *Access::inner(config));
    });
  }
  /// Joins with the rank, size and address that mpirun, srun or torchrun has set.
  static Communicator from_env(Device device, const Config& config = {}) {
    return adopt([&] { return bridge::from_env(Access::inner(device), *Access::inner(config)); });
  }
  /// A rank in this process for each device. A device may come more than once.
  static std::vector<Communicator> local(const std::vector<Device>& devices,
                                         const Config& config = {}) {
    std::vector<bridge::Device> list;
    for (const Device& device : devices) list.push_back(Access::inner(device));
    const auto joined = detail::checked(
        [&] { return bridge::local({list.data(), list.size()}, *Access::inner(config)); });
    std::vector<Communicator> ranks;
    for (const auto& rank : joined) ranks.push_back(Communicator(rank.duplicate()));
    return ranks;
  }

  Communicator(Communicator&&) noexcept = default;
  Communicator& operator=(Communicator&&) noexcept = default;
  /// When an exception destroys it, it aborts first: peers would wait for calls that never come.
  ~Communicator() {
    if (inner_ && std::uncaught_exceptions() > exceptions_) abort();
  }

  size_t rank() const { return inner_->rank(); }
  size_t size() const { return inner_->size(); }
  Device device() const { return Device(inner_->device()); }
  Transport transport(size_t peer) const { return inner_->transport(peer); }

  /// Where calls go: communicator.on(stream).all_reduce(input, output, wccl::Operator::Sum).
  Queue on(const Stream& stream) const { return {*inner_, stream, nullptr}; }

  /// Every rank calls this. Those of one color form a communicator, ordered by key and then rank.
  std::optional<Communicator> split(std::optional<uint32_t> color, int32_t key = 0,
                                    const Config& config = {}) const {
    const auto joined = detail::checked([&] {
      return inner_->split(color.has_value(), color.value_or(0), key, *Access::inner(config));
    });
    if (joined.empty()) return {};
    return Communicator(joined[0].duplicate());
  }
  /// Every rank that is not excluded calls this. It works after a failure or an abort too.
  Communicator shrink(const std::vector<size_t>& exclude, const Config& config = {}) const {
    return adopt(
        [&] { return inner_->shrink({exclude.data(), exclude.size()}, *Access::inner(config)); });
  }
  /// Every rank calls this and keeps its number in a communicator of `size` ranks. At least one has
  /// a new id, with which the newcomers `join` as the ranks that follow. After a failure, shrink
  /// first.
  Communicator grow(const std::optional<UniqueId>& id, size_t size,
                    const Config& config = {}) const {
    using Bytes = rust::Slice<const uint8_t>;
    const Bytes bytes = id ? Bytes(id->bytes.data(), id->bytes.size()) : Bytes();
    return adopt([&] { return inner_->grow(bytes, size, *Access::inner(config)); });
  }

  /// Lets peers on this host use the memory in place. Only this rank takes part.
  template <class Memory> Registration register_buffer(Memory&& memory) const {
    return Registration(detail::checked([&] {
      return inner_->register_span(detail::type_of<Memory>(), detail::writable(memory));
    }));
  }

  /// Throws the first failure, if there has been one. Does not wait.
  void check() const {
    detail::checked([&] { inner_->status(); });
  }
  /// Waits for every call made so far, replayed ones too, and throws if one failed.
  void synchronize() const {
    detail::checked([&] { inner_->synchronize(); });
  }
  /// Ends the calls under way, without waiting. Peers get an error once they wait for this rank.
  void abort() const { inner_->abort(); }
  /// Does what the destructor does, and reports an error that the destructor would drop.
  void close() const {
    detail::checked([&] { inner_->close(); });
  }

private:
  friend Access;
  explicit Communicator(rust::Box<bridge::Communicator> inner) : inner_(std::move(inner)) {}
  template <class Join> static Communicator adopt(Join&& join) {
    return Communicator(detail::checked(join));
  }

  detail::Owner<bridge::Communicator> inner_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Collects calls, on any number of communicators, and makes them together at the end of its
/// scope. If an exception ends the scope, they are discarded. Streams and buffers must outlive it.
class Group {
public:
  Group() : inner_(bridge::new_group()) {}
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() noexcept(false) {
    if (std::uncaught_exceptions() == exceptions_) run();
  }

  Queue on(const Communicator& communicator, const Stream& stream) {
    return {*detail::Access::inner(communicator), stream, &*inner_};
  }
  Queue on(const Communicator&, const Stream&&) = delete;

  /// Makes the calls now. Filling and running one group again and again allocates nothing.
  void run() {
    detail::checked([&] { inner_->run(); });
  }
  /// Discards the calls that have not run.
  void clear() { inner_->clear(); }

private:
  detail::Owner<bridge::Group> inner_;
  int exceptions_ = std::uncaught_exceptions();
};

} // namespace wccl
