// The program's own log.
#pragma once

#include <wccl/cpp/error.hpp>

#include <functional>
#include <mutex>
#include <string_view>
#include <utility>

namespace wccl {

/// The message has no prefix and no line end.
using LogCallback = std::function<void(LogLevel, std::string_view message)>;

/// Sends the process's log lines to `callback`, in place of stderr and NCCL_DEBUG_FILE. An empty
/// one sends them there again. It runs on any thread, for one line at a time, and must neither
/// throw nor call wccl. The one that it replaces has ended by the time this returns.
inline void set_log_callback(LogCallback callback) {
  static std::mutex mutex;
  // Never destroyed at exit, when wccl's threads may still log.
  static LogCallback* current = nullptr;
  void (*const relay)(int, const char*, void*) = [](int level, const char* message,
                                                    void* context) noexcept {
    (*static_cast<LogCallback*>(context))(static_cast<LogLevel>(level), message);
  };
  LogCallback* const next = callback ? new LogCallback(std::move(callback)) : nullptr;
  const std::lock_guard<std::mutex> guard(mutex);
  bridge::set_log_callback(next ? reinterpret_cast<size_t>(relay) : 0,
                           reinterpret_cast<size_t>(next));
  delete std::exchange(current, next);
}

} // namespace wccl
