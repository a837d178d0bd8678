// Accesses in flight, the waits that complete them, and the write-backs and invalidates of fences.
#include "program.h"
#include "wave.h"

namespace amdgpu {
namespace {

/// The counters have six bits. A wave stalls until one has room.
constexpr size_t kMostInFlight = 63;
/// A store that nobody waits for shows after up to this many turns, so later ones overtake it.
constexpr unsigned kLongestDelay = 4;

unsigned place_of(const Operand& operand) {
  return operand.index + (operand.kind == Operand::Vector ? kScalars : 0);
}

void mark_awaited(Wave& wave, const Operand& destination, int change) {
  // The other half of the register may be used meanwhile.
  if (destination.registers == 0 || destination.width < 32) return;
  for (unsigned i = 0; i < destination.registers; i++)
    wave.awaited[place_of(destination) + i] += change;
  wave.awaited_loads += change;
}

void make_visible(Cache& cache, Access& store) {
  for (const u64 line : store.lines)
    store.passes ? cache.write_back(line) : cache.write_through(line);
  store.lines.clear();
}

void complete(Wave& wave, Counter counter, size_t count) {
  std::vector<Access>& accesses = wave.in_flight[counter];
  for (size_t i = 0; i < count; i++) {
    mark_awaited(wave, accesses[i].destination, -1);
    make_visible(wave.block->cache, accesses[i]);
    if (accesses[i].kind == Access::WriteBack) wave.block->cache.write_back_all();
  }
  accesses.erase(accesses.begin(), accesses.begin() + count);
}

u64& waits_for(Counts& counts, Access::Kind kind) {
  return kind == Access::ScalarLoad ? counts.scalar_waits : counts.waits;
}

/// `offsets` holds what may stay in flight on each counter.
template <Counter... Counters> void wait(Wave& wave, const Instruction& instruction) {
  unsigned i = 0;
  (wave.wait(Counters, instruction.offsets[i++]), ...);
}

void named_counts(Decoding& decoding) {
  decoding.instruction.offsets = {i32(decoding.take_number("vmcnt", kMostInFlight)),
                                  i32(decoding.take_number("lgkmcnt", kMostInFlight))};
  decoding.take("expcnt");
}

void one_count(Decoding& decoding) {
  Instruction& instruction = decoding.instruction;
  if (instruction.operands[0].registers) throw Unknown();
  instruction.offsets[0] = instruction.operands[instruction.count - 1].value;
}

void two_counts(Decoding& decoding) {
  const i32 both = decoding.instruction.operands[0].value;
  decoding.instruction.offsets = {both >> 8 & 63, both & 63};
}

/// Before gfx12, RDNA has no write-back, and this wait is all there is to a release.
void await_stores(Wave& wave, const Instruction& instruction) {
  wave.counts.releases++;
  wait<kStores>(wave, instruction);
}

enum Scope { kBlock, kDevice, kSystem };

/// Keeps the scope in `offsets`. gfx90a's instructions name none, and are for the system.
void take_scope(Decoding& decoding) {
  const bool sc0 = bool(decoding.take("sc0")), sc1 = bool(decoding.take("sc1"));
  const std::string name = decoding.take("scope").value_or("");
  Scope scope = name == "SCOPE_SYS" ? kSystem : name == "SCOPE_DEV" ? kDevice : kBlock;
  if (sc1) scope = sc0 ? kSystem : kDevice;
  decoding.instruction.offsets[0] = decoding.target.name == "gfx90a" ? kSystem : scope;
}

void write_back(Wave& wave, const Instruction& instruction) {
  const Counter counter = wave.block->program.generation == 9 ? kLoads : kStores;
  wave.counts.releases += instruction.offsets[0] == kSystem;
  wave.issue(counter, {instruction.offsets[0] == kBlock ? Access::Nothing : Access::WriteBack});
}

void invalidate(Wave& wave, const Instruction& instruction) {
  wave.counts.acquires += instruction.offsets[0] == kSystem;
  if (instruction.offsets[0] != kBlock) wave.block->cache.invalidate();
  if (wave.block->program.generation >= 12) wave.issue(kLoads, {Access::Nothing});
}

Prepare with_scope(Scope scope) {
  return [=](Decoding& decoding) { decoding.instruction.offsets[0] = scope; };
}

} // namespace

void Wave::issue(Counter counter, Access access) {
  if (in_flight[counter].size() == kMostInFlight) complete(*this, counter, 1);
  mark_awaited(*this, access.destination, 1);
  access.issued_at = waits_for(counts, access.kind);
  if (access.kind == Access::Store) {
    access.turns = block->random() % kLongestDelay;
    effects++;
  }
  in_flight[counter].push_back(std::move(access));
}

void Wave::wait(Counter counter, size_t left) {
  const std::vector<Access>& accesses = in_flight[counter];
  if (accesses.size() <= left) return;
  const size_t count = accesses.size() - left;
  // What was already under way during an earlier wait costs no round trip of its own.
  for (size_t i = 0; i < count; i++) {
    u64& waits = waits_for(counts, accesses[i].kind);
    waits += accesses[i].kind != Access::Nothing && accesses[i].issued_at == waits;
  }
  complete(*this, counter, count);
}

bool Wave::age_stores(unsigned turns) {
  bool any_left = false;
  for (const Counter counter : {kLoads, kStores}) {
    for (Access& store : in_flight[counter]) {
      if (store.lines.empty()) continue;
      if (store.turns < turns) {
        make_visible(block->cache, store);
      } else {
        store.turns -= turns;
        any_left = true;
      }
    }
  }
  return any_left;
}

void Wave::check_arrived(const Instruction& instruction) const {
  for (unsigned i = instruction.loaded; i < instruction.count; i++)
    for (unsigned k = 0; k < instruction.operands[i].registers; k++)
      if (awaited[place_of(instruction.operands[i]) + k])
        fail("a register is used before its load was waited for");
  if (instruction.halves)
    for (const Instruction& half : *instruction.halves) check_arrived(half);
}

void Wave::check_released() const {
  const Counter counter = block->program.generation == 9 ? kLoads : kStores;
  for (const Wave& wave : block->waves)
    for (const Access& access : wave.in_flight[counter])
      if (access.kind == Access::WriteBack && (&wave == this || access.announced))
        fail("a flag is stored before its release has completed");
}

void define_ordering(Table& table) {
  table.define("s_waitcnt", {wait<kLoads, kShared>, 0, named_counts});
  table.define("s_waitcnt_vscnt", {await_stores, 2, one_count});
  table.define("s_wait_loadcnt", {wait<kLoads>, 1, one_count});
  table.define("s_wait_storecnt", {wait<kStores>, 1, one_count});
  table.define("s_wait_dscnt", {wait<kShared>, 1, one_count});
  table.define("s_wait_kmcnt", {wait<kScalarLoads>, 1, one_count});
  table.define("s_wait_loadcnt_dscnt", {wait<kLoads, kShared>, 1, two_counts});
  table.define("s_wait_storecnt_dscnt", {wait<kStores, kShared>, 1, two_counts});
  // No instruction here is counted by these.
  table.define("s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt", {[](Wave&, const Instruction&) {}});

  table.define("buffer_wbl2 global_wb", {write_back, 0, take_scope});
  table.define("buffer_inv global_inv", {invalidate, 0, take_scope});
  // An acquire is two instructions on gfx90a, gfx10 and gfx11. The one that is given no effect
  // here is for gfx90a's L2, or for the cache that even a block's barrier invalidates.
  table.define("buffer_wbinvl1_vol buffer_wbinvl1 buffer_gl1_inv",
               {invalidate, 0, with_scope(kSystem)});
  table.define("buffer_invl2 buffer_gl0_inv", {invalidate, 0, with_scope(kBlock)});
}

} // namespace amdgpu
