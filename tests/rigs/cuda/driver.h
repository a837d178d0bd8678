// A stand-in for libcuda.so.1: the part of the driver API that wccl and its tests use.
#pragma once

#include "../machine/machine.h"

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#define EXPORT extern "C" __attribute__((visibility("default")))

enum Result {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kMapFailed = 205,
  kPeerAccessUnsupported = 217,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureMerge = 902,
  kCaptureUnjoined = 904,
  kCaptureIsolation = 905,
  kCapturedEvent = 907,
};

/// Guards every handle's state. Nobody waits for a stream while holding it.
extern std::mutex driver_mutex;

/// Held while memory is freed on the device, which holds up every launch there.
std::mutex& launch_gate(int device);

/// The device of this thread's context, or -1.
int current_device();

/// A point in a queue.
class Marker {
public:
  void reach();
  void wait();
  bool reached();

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool reached_ = false;
};
using SharedMarker = std::shared_ptr<Marker>;
using Task = std::function<void()>;

/// A thread that runs tasks in order. It finishes them after the queue is gone.
class Queue {
public:
  Queue();
  ~Queue();
  void push(Task task);
  SharedMarker mark();
  void wait_for(const SharedMarker& marker);
  bool idle();

private:
  struct State;
  std::shared_ptr<State> state_;
};

struct Event;

/// Either does `task`, or records or waits for an event.
struct Node {
  Task task;
  std::shared_ptr<Event> records, waits_for;
  std::vector<Node*> dependencies;
};

struct Graph {
  std::deque<Node> nodes;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct Stream;

struct Capture {
  Graph* graph;
  uint64_t id;
  int mode;
  std::thread::id thread;
  std::vector<Stream*> streams; // the one that began it comes first
  bool invalidated = false, ended = false;
};

struct Stream {
  int device;
  Queue queue;
  std::shared_ptr<Capture> capture;
  std::vector<Node*> tips;
};

struct Event {
  std::shared_ptr<Event> self; // dropped when the handle is destroyed; graphs may hold on
  SharedMarker marker;
  std::shared_ptr<Capture> capture;
  std::vector<Node*> tips;
};

/// The stream behind a handle, which may name the current device's default one. Needs the lock.
Stream* resolve(Stream* handle);
/// Runs a task on a stream, or adds it to the stream's capture.
Result submit(Stream* handle, Task task);
/// Adds a node behind what the stream has captured so far. Needs the lock.
Result capture_node(Stream& stream, Node node);
/// Refuses, and spoils the capture, where the driver forbids calls that may wait or allocate.
Result check_capture_mode();

EXPORT Result cuCtxSynchronize();
EXPORT Result cuStreamSynchronize(Stream* handle);
