// Starts waves as the kernel's descriptor asks, and interleaves them by a seed.
#include "grid.h"

#include "../machine/room.h"

#include <algorithm>
#include <atomic>
#include <fstream>

using machine::fail;

namespace amdgpu {
namespace {

/// What registers and shared memory hold at the start.
constexpr u32 kJunk = 0xCDCDCDCD;
/// A turn has 2^n instructions, for n below this.
constexpr unsigned kTurnLengths = 13;

void check_supported(const Launch& launch, const machine::KernelDescriptor& descriptor) {
  using Descriptor = machine::KernelDescriptor;
  const char* name = launch.kernel.c_str();
  if (descriptor.wave() != machine::gpus().at(launch.gpu).wave)
    fail("%s was built for wave%u", name, descriptor.wave());
  if (descriptor.scratch_bytes != 0 || descriptor.preloaded_arguments != 0 ||
      descriptor.properties & Descriptor::kUserRegisters &
          ~(Descriptor::kScratchBuffer | Descriptor::kArgumentsAddress))
    fail("%s needs scratch memory, or registers that the interpreter does not set up", name);
  if (descriptor.float_mode() != 0xF0) fail("%s flushes denormals, or rounds its own way", name);
}

/// The code objects that take the place of what HIP has loaded.
const machine::CodeObject* substitute(const std::string& kernel) {
  static const auto* const objects = [] {
    auto* objects = new std::list<machine::CodeObject>;
    for (const std::string& path : machine::setting("CODE", ':')) {
      std::ifstream file(path, std::ios::binary);
      if (!file) fail("cannot read %s", path.c_str());
      objects->emplace_back(std::string(std::istreambuf_iterator<char>(file), {}));
    }
    return objects;
  }();
  for (const machine::CodeObject& object : *objects)
    if (object.symbols.contains(kernel)) return &object;
  if (!objects->empty()) fail("no code object of WCCL_RIG_CODE has %s", kernel.c_str());
  return nullptr;
}

u32 next_seed(unsigned gpu) {
  static const auto chosen = machine::setting("SEED");
  static auto* const launches = new std::atomic<u32>[machine::gpus().size()]();
  std::seed_seq mixer{chosen.empty() ? 0 : u32(std::stoul(chosen[0])), gpu, launches[gpu]++};
  u32 seed;
  mixer.generate(&seed, &seed + 1);
  return seed;
}

void run_interleaved(const Launch& launch) {
  Grid grid(launch, next_seed(launch.gpu));
  machine::Backoff backoff;
  for (bool was_busy = false; !grid.has_ended();) {
    bool busy = false;
    grid.round([&](Wave& wave) {
      // While others have work, a wave that only spins gets ever fewer turns.
      if (was_busy && grid.random() % (1 + std::min(wave.spins, 32u)) != 0) return;
      const u64 effects = wave.effects;
      const unsigned length =
          wave.spins > 0 ? 1 << kTurnLengths : 1 << grid.random() % kTurnLengths;
      for (unsigned i = 0; i < length && wave.state == Wave::Running; i++) wave.step();
      const bool spun = wave.state == Wave::Sleeping && wave.effects == effects;
      wave.spins = spun ? wave.spins + 1 : 0;
      busy |= !spun;
    });
    (was_busy = busy) ? backoff.reset() : backoff.idle();
  }
}

} // namespace

void Wave::fail(const std::string& what) const {
  const Program& program = block->program;
  machine::fail("%s\n  in %s for %s, at %#x: %s", what.c_str(), program.name.c_str(),
                program.target.name.c_str(), next[-1].address, std::string(next[-1].text).c_str());
}

Grid::Grid(const Launch& launch, u32 seed)
    : random(seed), launch_(launch), program_(Program::of(*launch.object, launch.kernel)),
      descriptor_(launch.object->descriptor(launch.kernel)) {
  check_supported(launch, descriptor_);
}

void Grid::start_block() {
  Block& block = blocks_.emplace_back(program_, launch_, random, Cache(launch_), Cache(launch_),
                                      std::vector<char>(descriptor_.group_bytes, char(kJunk)));
  Wave wave{.block = &block,
            .next = program_.instructions.data(),
            .lanes = descriptor_.wave(),
            .scalars = {},
            .vectors = std::vector<Lanes<u32>>(std::max<unsigned>(program_.vectors, 2))};
  wave.scalars.fill(kJunk);
  for (Lanes<u32>& row : wave.vectors) row.fill(kJunk);
  wave.scalars[kMode] = descriptor_.float_mode() | (descriptor_.saturates() ? kSaturate : 0);
  wave.scalars[kExec + 1] = 0;
  if (descriptor_.properties & descriptor_.kArgumentsAddress) {
    const unsigned first = descriptor_.properties & descriptor_.kScratchBuffer ? 4 : 0;
    memcpy(&wave.scalars[first], &launch_.arguments, sizeof launch_.arguments);
  }
  // Grids have one dimension, so a block's other two ids are 0.
  if (program_.generation >= 12) {
    wave.scalars[kTtmp + 9] = started_;
    wave.scalars[kTtmp + 7] = 0;
  } else {
    for (unsigned axis = 0, at = descriptor_.user_registers(); axis < 3; axis++)
      if (descriptor_.wants_block_id(axis)) wave.scalars[at++] = axis == 0 ? started_ : 0;
  }
  for (unsigned first = 0; first < launch_.threads; first += wave.lanes) {
    wave.set_mask(kExec, ~u64(0) >> (64 - std::min(wave.lanes, launch_.threads - first)));
    for (unsigned lane = 0; lane < wave.lanes; lane++)
      wave.vectors[kFirstVector][lane] = first + lane;
    block.waves.push_back(wave);
  }
  started_++;
}

void Grid::round(const std::function<void(Wave&)>& turn) {
  while (started_ < launch_.blocks && machine::take_room(launch_.gpu, launch_.threads))
    start_block();
  blocks_.remove_if([&](Block& block) {
    block.waves.remove_if([&](Wave& wave) {
      if (wave.state == Wave::Sleeping) wave.state = Wave::Running;
      if (wave.state == Wave::Running) turn(wave);
      if (wave.age_stores(1) || wave.state != Wave::Ended) return false;
      counts += wave.counts;
      return true;
    });
    const auto has_arrived = [](const Wave& wave) { return wave.state == Wave::AtBarrier; };
    if (std::ranges::all_of(block.waves, has_arrived))
      for (Wave& wave : block.waves) wave.state = Wave::Running;
    if (!block.waves.empty()) return false;
    block.cache.invalidate();
    if (program_.is_chiplets) left_behind_.push_back(std::move(block.cache));
    machine::give_room(launch_.gpu, launch_.threads);
    return true;
  });
  if (has_ended())
    for (Cache& cache : left_behind_) cache.write_back_all();
}

void wccl_rig_interpret(Launch& launch) {
  if (const machine::CodeObject* other = substitute(launch.kernel)) launch.object = other;
  if (!run_counted(launch)) run_interleaved(launch);
}

} // namespace amdgpu

/// For tests that run a kernel of their own, with no runtime in between.
extern "C" __attribute__((visibility("default"))) bool
wccl_rig_launch(const char* name, const void* argument, unsigned gpu, unsigned blocks,
                unsigned threads) {
  amdgpu::Launch launch{nullptr, name, argument, gpu, blocks, threads};
  amdgpu::wccl_rig_interpret(launch);
  return true;
}
