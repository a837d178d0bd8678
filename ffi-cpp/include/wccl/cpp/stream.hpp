// Queues of work on a device, and recordings of them.
#pragma once

#include <wccl/cpp/span.hpp>

#include <exception>

namespace wccl {

/// A HIP or CUDA stream. On the CPU it is null, and work is complete when a call returns.
class Stream {
public:
  explicit Stream(Device device)
      : inner_(detail::checked([&] { return bridge::new_stream(detail::Access::inner(device)); })) {
  }
  /// Borrows a hipStream_t or cudaStream_t, which may be null.
  Stream(Device device, void* raw)
      : inner_(detail::checked([&] {
          return bridge::borrow_stream(detail::Access::inner(device), uintptr_t(raw));
        })) {}

  Device device() const { return Device(inner_->device()); }
  void* raw() const { return reinterpret_cast<void*>(inner_->raw()); }

  /// Waits for everything queued so far. Only Communicator::synchronize tells how calls went.
  void synchronize() const {
    detail::checked([&] { inner_->synchronize(); });
  }
  bool is_idle() const {
    return detail::checked([&] { return inner_->is_idle(); });
  }
  /// Queues a copy within this stream's device.
  template <class From, class To> void copy(const From& from, To&& to) const {
    detail::copy(&*inner_, from, to);
  }

private:
  friend detail::Access;
  detail::Owner<bridge::Stream> inner_;
};

/// A HIP or CUDA graph. The CPU backend has none.
class Graph {
public:
  /// Records, without running it, what `record()` queues on the stream.
  template <class Record> static Graph capture(const Stream& stream, Record record) {
    struct Recording {
      Record& record;
      std::exception_ptr thrown;
      static void run(Recording* self) noexcept {
        try {
          self->record();
        } catch (...) {
          self->thrown = std::current_exception();
        }
      }
    } recording{record, {}};
    try {
      Graph graph(detail::checked([&] {
        return bridge::capture(*detail::Access::inner(stream), uintptr_t(&Recording::run),
                               uintptr_t(&recording));
      }));
      if (!recording.thrown) return graph;
    } catch (const Error&) {
      if (!recording.thrown) throw;
    }
    std::rethrow_exception(recording.thrown);
  }

  /// Queues the recorded work. Every buffer and communicator that it uses must still be alive.
  void replay(const Stream& stream) const {
    detail::checked([&] { inner_->replay(*detail::Access::inner(stream)); });
  }

private:
  explicit Graph(rust::Box<bridge::Graph> inner) : inner_(std::move(inner)) {}
  detail::Owner<bridge::Graph> inner_;
};

} // namespace wccl
