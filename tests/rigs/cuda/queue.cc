#include "driver.h"

void Marker::reach() {
  const std::lock_guard lock(mutex_);
  reached_ = true;
  changed_.notify_all();
}

void Marker::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return reached_; });
}

bool Marker::reached() {
  const std::lock_guard lock(mutex_);
  return reached_;
}

struct Queue::State {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;
  SharedMarker end; // if nothing was pushed since
  bool closed = false;

  Task next() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return closed || !tasks.empty(); });
    if (tasks.empty()) return nullptr;
    Task task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }
};

Queue::Queue() : state_(std::make_shared<State>()) {
  state_->end = std::make_shared<Marker>();
  state_->end->reach();
  std::thread([state = state_] {
    pthread_setname_np(pthread_self(), "rig-stream");
    while (const Task task = state->next()) task();
  }).detach();
}

Queue::~Queue() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_one();
}

void Queue::push(Task task) {
  const std::lock_guard lock(state_->mutex);
  state_->tasks.push_back(std::move(task));
  state_->end = nullptr;
  state_->changed.notify_one();
}

SharedMarker Queue::mark() {
  const auto marker = std::make_shared<Marker>();
  push([=] { marker->reach(); });
  const std::lock_guard lock(state_->mutex);
  return state_->end = marker;
}

void Queue::wait_for(const SharedMarker& marker) {
  if (marker && !marker->reached()) push([=] { marker->wait(); });
}

bool Queue::idle() { return (state_->end ? state_->end : mark())->reached(); }
