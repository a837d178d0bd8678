// Signals, with one list of waiters for all. They are never freed: a queue may still be looking.
#include "runtime.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace {

// HIP knows that the value is the second word.
struct alignas(64) Signal {
  uint64_t kind;
  std::atomic<hsa_signal_value_t> value;
};

struct Handler {
  hsa_signal_t signal;
  hsa_signal_condition_t condition;
  hsa_signal_value_t operand;
  hsa_amd_signal_handler call;
  void* data;
};

struct Waiter {
  const std::function<bool()>& done;
  bool is_done = false;
  std::condition_variable woken = {};
};

std::mutex mutex;
auto& waiters = *new std::list<Waiter>;
auto& handlers = *new std::list<Handler>;

auto& value_of(hsa_signal_t signal) { return reinterpret_cast<Signal*>(signal.handle)->value; }

template <class Change> void announce(Change change) {
  const std::lock_guard lock(mutex);
  change();
  // Asking for them is far cheaper than waking the threads of many GPUs to ask.
  for (Waiter& waiter : waiters)
    if (!waiter.is_done && (waiter.is_done = waiter.done())) waiter.woken.notify_one();
}

void serve_handlers() {
  const auto is_due = [](const Handler& handler) {
    return holds(handler.condition, value_of(handler.signal), handler.operand);
  };
  for (Handler due;;) {
    wait_until([&] {
      const auto found = std::ranges::find_if(handlers, is_due);
      if (found == handlers.end()) return false;
      due = *found;
      handlers.erase(found);
      return true;
    });
    if (due.call(value_of(due.signal), due.data)) announce([&] { handlers.push_back(due); });
  }
}

} // namespace

bool holds(uint32_t condition, hsa_signal_value_t value, hsa_signal_value_t operand) {
  switch (condition) {
  case HSA_SIGNAL_CONDITION_EQ: return value == operand;
  case HSA_SIGNAL_CONDITION_NE: return value != operand;
  case HSA_SIGNAL_CONDITION_LT: return value < operand;
  default: return value >= operand;
  }
}

bool wait_until(const std::function<bool()>& done, uint64_t most_nanoseconds) {
  const auto limit = std::chrono::nanoseconds(std::min(most_nanoseconds, UINT64_MAX / 4));
  std::unique_lock lock(mutex);
  if (done()) return true;
  const auto waiter = waiters.emplace(waiters.end(), done);
  const bool is_done = waiter->woken.wait_for(lock, limit, [&] { return waiter->is_done; });
  waiters.erase(waiter);
  return is_done || done();
}

void await(hsa_signal_t signal) {
  if (signal.handle) wait_until([=] { return value_of(signal) == 0; });
}

void complete(hsa_signal_t signal) {
  if (signal.handle) hsa_signal_subtract_relaxed(signal, 1);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*,
                               hsa_signal_t* signal) {
  return put(signal, new Signal{1, value});
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, uint64_t,
                                   hsa_signal_t* signal) {
  return hsa_signal_create(value, 0, nullptr, signal);
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return value_of(signal); }

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  announce([=] { value_of(signal) = value; });
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_relaxed(signal, value);
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  value_of(signal) = value;
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) {
  announce([=] { value_of(signal) += amount; });
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) {
  hsa_signal_add_relaxed(signal, -amount);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t most_nanoseconds,
                                             hsa_wait_state_t) {
  hsa_signal_value_t seen;
  wait_until([&] { return holds(condition, seen = value_of(signal), operand); }, most_nanoseconds);
  return seen;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t operand, hsa_amd_signal_handler call,
                                          void* data) {
  static std::once_flag started;
  std::call_once(started, [] { std::thread(serve_handlers).detach(); });
  announce([&] { handlers.push_back({signal, condition, operand, call, data}); });
  return kSuccess;
}
