// Runs the blocks of a grid in turns on one thread, and sleeps while they all wait.
#include "block.h"
#include "room.h"

#include <algorithm>
#include <link.h>
#include <list>

extern "C" void* __tls_get_addr(size_t module_and_offset[2]);

namespace machine {
namespace {

// The `WCCL_SHARED` variables of a module are its thread-local storage. Blocks take turns in it.
class SharedMemory {
public:
  explicit SharedMemory(Kernel kernel) : kernel_(reinterpret_cast<uintptr_t>(kernel)) {
    dl_iterate_phdr(
        [](auto* module, size_t, void* self) {
          return int(static_cast<SharedMemory*>(self)->find_in(*module));
        },
        this);
    size_t start[2] = {module_, 0};
    if (bytes_ > 0) base_ = static_cast<char*>(__tls_get_addr(start));
  }

  /// Puts away the last block's contents and brings in these, or junk if there are none yet.
  void give_to(std::string& contents) {
    if (owner_ == &contents || bytes_ == 0) return;
    if (owner_) owner_->assign(base_, bytes_);
    contents.empty() ? memset(base_, 0xCD, bytes_) : memcpy(base_, contents.data(), bytes_);
    owner_ = &contents;
  }
  void abandon() { owner_ = nullptr; }

private:
  bool find_in(const dl_phdr_info& module) {
    bool has_kernel = false;
    bytes_ = 0;
    module_ = module.dlpi_tls_modid;
    for (const auto* part = module.dlpi_phdr; part < module.dlpi_phdr + module.dlpi_phnum; part++) {
      if (part->p_type == PT_TLS) bytes_ = part->p_memsz;
      // Only these are mapped. The range of the thread-local storage can reach into a neighbour.
      if (part->p_type == PT_LOAD)
        has_kernel |= kernel_ - module.dlpi_addr - part->p_vaddr < part->p_memsz;
    }
    return has_kernel;
  }

  uintptr_t kernel_;
  size_t module_ = 0, bytes_ = 0;
  char* base_ = nullptr;
  std::string* owner_ = nullptr;
};

struct Resident {
  Resident(const Launch& launch, unsigned wave, unsigned id) : block(launch, wave, id) {}
  Block block;
  std::string shared;
};

} // namespace

void run(unsigned gpu, const Launch& launch) {
  SharedMemory shared(launch.kernel);
  Backoff backoff;
  std::list<Resident> residents;
  for (unsigned started = 0; started < launch.blocks || !residents.empty();) {
    bool progress = false;
    for (auto turn = residents.begin();;) {
      if (turn == residents.end()) {
        if (started == launch.blocks || !take_room(gpu, launch.threads)) break;
        turn = residents.emplace(turn, launch, gpus()[gpu].wave, started++);
      }
      shared.give_to(turn->shared);
      const bool ended = turn->block.run();
      progress |= ended || turn->block.signalled();
      if (!ended) {
        ++turn;
        continue;
      }
      shared.abandon();
      turn = residents.erase(turn);
      give_room(gpu, launch.threads);
    }
    progress ? backoff.reset() : backoff.idle();
  }
}

} // namespace machine

/// For tests that run a kernel of their own, with no runtime in between.
extern "C" __attribute__((visibility("default"))) bool
wccl_rig_launch(const char* name, const void* argument, unsigned gpu, unsigned blocks,
                unsigned threads) {
  const machine::Kernel kernel = machine::find_kernel(name, machine::gpus().at(gpu).wave);
  if (kernel) machine::run(gpu, {kernel, argument, blocks, threads});
  return kernel;
}
