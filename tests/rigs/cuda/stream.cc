// Streams, events and capture.
#include "driver.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

std::mutex driver_mutex;

namespace {

enum { kGlobal, kThreadLocal, kRelaxed };
constexpr uintptr_t kLastDefaultHandle = 2;
constexpr unsigned kWaitExternal = 1, kSetDependencies = 1;

thread_local int capture_mode = kGlobal;
uint64_t captures_begun;
auto& streams = *new std::set<Stream*>;
auto& default_streams = *new std::map<int, Stream*>;

Stream* new_stream() { return *streams.insert(new Stream{current_device(), {}, {}, {}}).first; }

Result spoil(Capture& capture, Result why) {
  capture.invalidated = true;
  return why;
}

void add_tips(Stream& stream, const std::vector<Node*>& nodes) {
  for (Node* node : nodes)
    if (std::ranges::count(stream.tips, node) == 0) stream.tips.push_back(node);
}

// Takes the lock and finds the stream for `work`.
template <class Work> Result with_stream(Stream* handle, Work work) {
  const std::lock_guard lock(driver_mutex);
  Stream* stream = resolve(handle);
  if (!stream) return uintptr_t(handle) <= kLastDefaultHandle ? kInvalidContext : kInvalidHandle;
  return work(*stream);
}

Result marker_of(Event* event, SharedMarker& marker) {
  if (const Result refusal = check_capture_mode()) return refusal;
  const std::lock_guard lock(driver_mutex);
  marker = event->marker;
  return event->capture ? spoil(*event->capture, kCapturedEvent) : kSuccess;
}

void collect_ancestors(const std::vector<Node*>& nodes, std::set<Node*>& found) {
  for (std::vector<Node*> left = nodes; !left.empty();) {
    Node* node = left.back();
    left.pop_back();
    if (found.insert(node).second)
      left.insert(left.end(), node->dependencies.begin(), node->dependencies.end());
  }
}

} // namespace

Stream* resolve(Stream* handle) {
  if (uintptr_t(handle) > kLastDefaultHandle) return streams.count(handle) ? handle : nullptr;
  if (current_device() < 0) return nullptr;
  Stream*& stream = default_streams[current_device()];
  return stream ? stream : stream = new_stream();
}

Result capture_node(Stream& stream, Node node) {
  if (stream.capture->invalidated) return kCaptureInvalidated;
  node.dependencies = stream.tips;
  stream.tips = {&stream.capture->graph->nodes.emplace_back(std::move(node))};
  return kSuccess;
}

Result submit(Stream* handle, Task task) {
  return with_stream(handle, [&](Stream& stream) {
    if (stream.capture) return capture_node(stream, {std::move(task), {}, {}, {}});
    stream.queue.push(std::move(task));
    return kSuccess;
  });
}

Result check_capture_mode() {
  if (capture_mode == kRelaxed) return kSuccess;
  const std::lock_guard lock(driver_mutex);
  for (const Stream* stream : streams) {
    Capture* capture = stream->capture.get();
    if (!capture || capture->mode == kRelaxed) continue;
    const bool is_own = capture->thread == std::this_thread::get_id();
    if (is_own || (capture->mode == kGlobal && capture_mode == kGlobal))
      return spoil(*capture, kCaptureUnsupported);
  }
  return kSuccess;
}

EXPORT Result cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

EXPORT Result cuStreamCreateWithPriority(Stream** stream, unsigned, int) {
  if (current_device() < 0) return kInvalidContext;
  const std::lock_guard lock(driver_mutex);
  *stream = new_stream();
  return kSuccess;
}

EXPORT Result cuStreamDestroy_v2(Stream* handle) {
  const std::lock_guard lock(driver_mutex);
  if (!streams.erase(handle)) return kInvalidHandle;
  if (handle->capture) std::erase(handle->capture->streams, handle);
  delete handle;
  return kSuccess;
}

EXPORT Result cuStreamSynchronize(Stream* handle) {
  if (const Result refusal = check_capture_mode()) return refusal;
  SharedMarker end;
  const Result result = with_stream(handle, [&](Stream& stream) {
    if (stream.capture) return spoil(*stream.capture, kCaptureUnsupported);
    end = stream.queue.mark();
    return kSuccess;
  });
  if (end) end->wait();
  return result;
}

EXPORT Result cuStreamQuery(Stream* handle) {
  return with_stream(handle, [&](Stream& stream) {
    if (stream.capture) return spoil(*stream.capture, kCaptureUnsupported);
    return stream.queue.idle() ? kSuccess : kNotReady;
  });
}

EXPORT Result cuCtxSynchronize() {
  if (current_device() < 0) return kInvalidContext;
  if (const Result refusal = check_capture_mode()) return refusal;
  std::vector<SharedMarker> ends;
  {
    const std::lock_guard lock(driver_mutex);
    for (Stream* stream : streams)
      if (stream->device == current_device()) ends.push_back(stream->queue.mark());
  }
  for (const SharedMarker& end : ends) end->wait();
  return kSuccess;
}

EXPORT Result cuEventCreate(Event** handle, unsigned) {
  if (current_device() < 0) return kInvalidContext;
  const auto event = std::make_shared<Event>();
  event->self = event;
  *handle = event.get();
  return kSuccess;
}

EXPORT Result cuEventDestroy_v2(Event* event) {
  const std::lock_guard lock(driver_mutex);
  std::exchange(event->self, nullptr);
  return kSuccess;
}

EXPORT Result cuEventRecord(Event* event, Stream* handle) {
  return with_stream(handle, [&](Stream& stream) {
    event->capture = stream.capture;
    event->tips = stream.tips;
    if (!stream.capture) event->marker = stream.queue.mark();
    return kSuccess;
  });
}

EXPORT Result cuEventQuery(Event* event) {
  SharedMarker marker;
  if (const Result refusal = marker_of(event, marker)) return refusal;
  return !marker || marker->reached() ? kSuccess : kNotReady;
}

EXPORT Result cuEventSynchronize(Event* event) {
  SharedMarker marker;
  if (const Result refusal = marker_of(event, marker)) return refusal;
  if (marker) marker->wait();
  return kSuccess;
}

EXPORT Result cuStreamWaitEvent(Stream* handle, Event* event, unsigned flags) {
  return with_stream(handle, [&](Stream& stream) {
    if (flags == kWaitExternal)
      return stream.capture ? capture_node(stream, {{}, {}, event->self, {}}) : kIllegalState;
    if (!event->capture) {
      if (stream.capture && event->marker) return spoil(*stream.capture, kCaptureIsolation);
      stream.queue.wait_for(event->marker);
      return kSuccess;
    }
    if (event->capture->ended) return kInvalidValue;
    if (stream.capture && stream.capture != event->capture)
      return spoil(*stream.capture, kCaptureMerge);
    if (!stream.capture) event->capture->streams.push_back(&stream);
    stream.capture = event->capture;
    add_tips(stream, event->tips);
    return kSuccess;
  });
}

EXPORT Result cuStreamBeginCapture_v2(Stream* handle, int mode) {
  if (uintptr_t(handle) < kLastDefaultHandle) return kCaptureUnsupported;
  return with_stream(handle, [&](Stream& stream) {
    if (stream.capture) return kIllegalState;
    const auto thread = std::this_thread::get_id();
    stream.capture.reset(new Capture{new Graph, ++captures_begun, mode, thread, {&stream}});
    return kSuccess;
  });
}

EXPORT Result cuStreamEndCapture(Stream* handle, Graph** graph) {
  std::unique_ptr<Graph> captured; // outlives the lock, since user objects may go with it
  const Result result = with_stream(handle, [&](Stream& origin) {
    const std::shared_ptr<Capture> capture = origin.capture;
    if (!capture || capture->streams.front() != &origin) return kIllegalState;
    captured.reset(capture->graph);
    capture->ended = true;
    std::set<Node*> joined;
    collect_ancestors(origin.tips, joined);
    Result result = capture->invalidated ? kCaptureInvalidated : kSuccess;
    for (Stream* stream : capture->streams) {
      for (Node* tip : std::exchange(stream->tips, {}))
        if (!joined.count(tip) && result == kSuccess) result = kCaptureUnjoined;
      stream->capture = nullptr;
    }
    return result;
  });
  *graph = result == kSuccess ? captured.release() : nullptr;
  return result;
}

EXPORT Result cuStreamGetCaptureInfo_v2(Stream* handle, int* status, uint64_t* id, Graph** graph,
                                        Node* const** tips, size_t* tip_count) {
  return with_stream(handle, [&](Stream& stream) {
    *status = !stream.capture ? 0 : stream.capture->invalidated ? 2 : 1;
    if (*status != 1) return kSuccess;
    if (id) *id = stream.capture->id;
    if (graph) *graph = stream.capture->graph;
    if (tips) *tips = stream.tips.data();
    if (tip_count) *tip_count = stream.tips.size();
    return kSuccess;
  });
}

EXPORT Result cuStreamUpdateCaptureDependencies(Stream* handle, Node** nodes, size_t count,
                                                unsigned flags) {
  return with_stream(handle, [&](Stream& stream) {
    if (!stream.capture) return kIllegalState;
    const std::vector given(nodes, nodes + count);
    if (flags == kSetDependencies) stream.tips.clear();
    add_tips(stream, given);
    return kSuccess;
  });
}
