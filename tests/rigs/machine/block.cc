#include "block.h"

#include <algorithm>
#include <ctime>
#include <dlfcn.h>
#include <mutex>
#include <sys/mman.h>

using wccl::Site;
using wccl::fiber::Meeting;

// swapcontext would make a system call at every switch.
extern "C" void switch_stack(void** save, void* load);
asm(R"(
  .text
  .hidden switch_stack
switch_stack:
  .irp r, rbx, rbp, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbp, rbx
  pop %\r
  .endr
  ret
)");

namespace machine {
namespace {

constexpr unsigned kSavedRegisters = 6;
// The odd size spreads the tops of the stacks over the cache.
constexpr size_t kStackBytes = (64 << 10) + 320;
constexpr size_t kBlockStackBytes = kStackBytes * kThreadsPerUnit;
constexpr unsigned kMostPollsAlone = 1 << 20;
// A wave that never pauses still lets the others run.
constexpr unsigned kMeetingsPerTurn = 1 << 14;

__attribute__((tls_model("initial-exec"))) thread_local Block* running;

// Stacks are kept for the next block, because faulting their pages in is most of a short launch.
std::mutex spare_mutex;
auto& spare_stacks = *new std::vector<char*>;

char* take_stacks() {
  const std::lock_guard lock(spare_mutex);
  if (spare_stacks.empty()) {
    void* stacks = mmap(nullptr, kBlockStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) fail("no memory for the stacks of a block");
    madvise(stacks, kBlockStackBytes, MADV_NOHUGEPAGE);
    return static_cast<char*>(stacks);
  }
  char* stacks = spare_stacks.back();
  spare_stacks.pop_back();
  return stacks;
}

std::string describe(const Lane& lane) {
  const char* const names[] = {"ballot", "shuffle", "wave_sync", "block_sync", "pause"};
  const std::string who = "thread " + std::to_string(lane.place.thread);
  if (lane.ended) return who + " has returned";
  return who + " is in " + names[int(lane.meeting)] + " at " + lane.site.file + ":" +
         std::to_string(lane.site.line);
}

} // namespace

Block::Block(const Launch& launch, unsigned wave_width, unsigned id)
    : launch_(launch), width_(wave_width), stacks_(take_stacks()), lanes_(launch.threads),
      waves_(launch.threads / wave_width) {
  if (launch.threads % width_ != 0 || launch.threads > kThreadsPerUnit)
    fail("%s: a block of %u threads is no whole number of %u-lane waves, up to %u threads",
         kernel_name(), launch.threads, width_, kThreadsPerUnit);
  for (unsigned thread = 0; thread < launch.threads; thread++) {
    auto** top = reinterpret_cast<void**>(stacks_ + (thread + 1) * kStackBytes);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(start_lane);
    lanes_[thread].stack_pointer = top - 2 - kSavedRegisters;
    lanes_[thread].place = {thread, id, launch.threads, launch.blocks};
  }
}

Block::~Block() {
  held_.publish_if([](HeldStores::Origin) { return true; });
  const std::lock_guard lock(spare_mutex);
  spare_stacks.push_back(stacks_);
}

void Block::start_lane() {
  running->launch_.kernel(running->launch_.argument);
  running->lane_->ended = true;
  switch_stack(&running->lane_->stack_pointer, running->scheduler_stack_pointer_);
}

bool Block::run() {
  running = this;
  signalled_ = false;
  const auto count = [&](Wave::State state) {
    return std::ranges::count(waves_, state, &Wave::state);
  };
  for (bool paused = false;;) {
    for (unsigned wave = 0; wave < waves_.size(); wave++)
      for (unsigned i = 0; i < kMeetingsPerTurn && waves_[wave].state == Wave::State::Running; i++)
        if (!step(wave)) {
          paused = true;
          break;
        }
    if (count(Wave::State::Running) > 0) return false;
    if (count(Wave::State::AtBarrier) == 0) return true;
    synced_at_ = ++time_;
    for (Wave& wave : waves_)
      if (wave.state == Wave::State::AtBarrier) wave.state = Wave::State::Running;
    if (paused) return false;
  }
}

// Brings every lane of a wave to its next meeting and answers it. Gives false after a pause.
bool Block::step(unsigned index) {
  Wave& wave = waves_[index];
  Lane* const lanes = &lanes_[index * width_];
  // Changing direction shows code that counts on lanes running in step without saying so.
  wave.backwards = !wave.backwards;
  for (unsigned i = 0; i < width_; i++) {
    lane_ = &lanes[wave.backwards ? width_ - 1 - i : i];
    polls_ = 0;
    switch_stack(&scheduler_stack_pointer_, lane_->stack_pointer);
  }
  check_together(lanes);
  if (lanes[0].ended) {
    wave.state = Wave::State::Ended;
    return true;
  }
  uint64_t votes = 0;
  switch (lanes[0].meeting) {
  case Meeting::Ballot:
    for (unsigned i = 0; i < width_; i++) votes |= uint64_t(lanes[i].word) << i;
    for (unsigned i = 0; i < width_; i++) lanes[i].answer = votes;
    break;
  case Meeting::Shuffle:
    for (unsigned i = 0; i < width_; i++) lanes[i].answer = lanes[lanes[i].source].word;
    break;
  case Meeting::WaveSync: wave.synced_at = ++time_; break;
  case Meeting::BlockSync: wave.state = Wave::State::AtBarrier; break;
  case Meeting::Pause: return false;
  }
  return true;
}

void Block::check_together(const Lane* lanes) const {
  const Lane& first = lanes[0];
  for (const Lane* lane = lanes + 1; lane < lanes + width_; lane++) {
    const bool same_place = lane->meeting == first.meeting && lane->site.line == first.site.line;
    if (lane->ended != first.ended || (!first.ended && !same_place))
      fail("%s, block %u: only some lanes of a wave arrived: %s, but %s", kernel_name(),
           first.place.block, describe(first).c_str(), describe(*lane).c_str());
  }
}

void Block::check_aligned(uint64_t address, uint32_t bytes) const {
  if ((address & (bytes - 1)) != 0)
    fail("%s, block %u, thread %u: misaligned access of %u bytes at %#lx", kernel_name(),
         place().block, place().thread, bytes, address);
}

void Block::check_writable(uint64_t address, uint32_t bytes) const {
  check_aligned(address, bytes);
  for (const Allocation& allocation : launch_.incoherent)
    if (address - reinterpret_cast<uint64_t>(allocation.base) < allocation.bytes)
      fail("%s writes to coarse memory that is not its own, at %#lx", kernel_name(), address);
}

const char* Block::kernel_name() const {
  Dl_info symbol;
  return dladdr(reinterpret_cast<void*>(launch_.kernel), &symbol) ? symbol.dli_sname : "a kernel";
}

uint64_t Block::meet(Meeting meeting, Site site, uint32_t word, uint32_t source) {
  Lane& lane = *lane_;
  lane.meeting = meeting;
  lane.site = site;
  lane.word = word;
  lane.source = source;
  switch_stack(&lane.stack_pointer, scheduler_stack_pointer_);
  return lane.answer;
}

void Block::read(uint64_t address, void* to, uint32_t bytes) {
  check_aligned(address, bytes);
  polls_ = address / 16 == polled_address_ / 16 ? polls_ + 1 : 0;
  polled_address_ = address;
  if (polls_ > kMostPollsAlone)
    fail("%s, block %u: thread %u waits alone, without its wave", kernel_name(), place().block,
         place().thread);
  const auto copy = [&]<class Word>(Word word) {
    word = *reinterpret_cast<const volatile Word*>(address);
    memcpy(to, &word, sizeof word);
  };
  switch (bytes) {
  case 4: copy(uint32_t()); break;
  case 8: copy(uint64_t()); break;
  default: memcpy(to, reinterpret_cast<const void*>(address), bytes);
  }
  held_.overlay(address, to, bytes);
}

void Block::write(uint64_t address, const void* from, uint32_t bytes) {
  check_writable(address, bytes);
  held_.store(address, from, bytes, {place().thread, time_});
}

void Block::write_shared(uint64_t address, uint64_t value, uint32_t bytes) {
  check_writable(address, bytes);
  held_.publish_at(address);
  const auto put = [&]<class Word>(Word word) {
    auto& target = *reinterpret_cast<volatile Word*>(address);
    signalled_ |= target != word;
    target = word;
  };
  bytes == 4 ? put(uint32_t(value)) : put(value);
}

uint32_t Block::fetch_add(uint64_t address, uint32_t amount) {
  held_.publish_at(address);
  signalled_ = true;
  return __atomic_fetch_add(reinterpret_cast<uint32_t*>(address), amount, __ATOMIC_RELAXED);
}

// A fence covers the lane's own stores, and those that a barrier ordered before it.
void Block::release() {
  const unsigned thread = place().thread, first = thread - thread % width_;
  const uint64_t wave_synced_at = waves_[thread / width_].synced_at;
  held_.publish_if([&](HeldStores::Origin origin) {
    const bool same_wave = origin.thread - first < width_;
    return origin.thread == thread || origin.time < synced_at_ ||
           (same_wave && origin.time < wave_synced_at);
  });
}

} // namespace machine

namespace wccl::fiber {

using machine::running;

const Place& place() { return running->place(); }
u64 meet(Meeting meeting, Site site, u32 word, u32 source) {
  return running->meet(meeting, site, word, source);
}
void read(u64 address, void* to, u32 bytes) { running->read(address, to, bytes); }
void write(u64 address, const void* from, u32 bytes) { running->write(address, from, bytes); }
void write_shared(u64 address, u64 value, u32 bytes) {
  running->write_shared(address, value, bytes);
}
u32 fetch_add(u64 address, u32 amount) { return running->fetch_add(address, amount); }
void release() { running->release(); }

u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ul + now.tv_nsec;
}

} // namespace wccl::fiber
