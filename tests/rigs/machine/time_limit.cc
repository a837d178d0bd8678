// Ends a process that has run for too long, so that a hang is a failure with a name.
#include "machine.h"

#include <algorithm>
#include <fstream>
#include <thread>

namespace machine {
namespace {

std::string command_line() {
  std::string line;
  std::getline(std::ifstream("/proc/self/cmdline"), line);
  std::ranges::replace(line, '\0', ' ');
  return line;
}

__attribute__((constructor)) void start_timer() {
  const std::vector<std::string> limit = setting("SECONDS");
  const int seconds = limit.empty() ? 0 : atoi(limit[0].c_str());
  if (seconds <= 0) return;
  std::thread([=] {
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
    fail("still running after %d s (WCCL_RIG_SECONDS): %s", seconds, command_line().c_str());
  }).detach();
}

} // namespace
} // namespace machine
