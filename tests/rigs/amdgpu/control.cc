// Branches, barriers, sleep, the clock and the mode, and hints that mean nothing without timing.
#include "operands.h"
#include "program.h"

#include <algorithm>
#include <chrono>

namespace amdgpu {
namespace {

template <class Condition> Definition branch(Condition) {
  const Handler run = [](Wave& wave, const Instruction& instruction) {
    if (Condition()(wave)) wave.next = instruction.destination;
  };
  return {run, 1, [](Decoding& decoding) { decoding.instruction.branches = true; }};
}

void nothing(Wave&, const Instruction&) {}

Prepare only_message(const char* message) {
  return [=](Decoding& decoding) {
    if (decoding.take("sendmsg") != message) throw Unknown();
  };
}

void reach_barrier(Wave& wave, const Instruction&) {
  wave.state = Wave::AtBarrier;
  wave.effects++;
  for (auto& accesses : wave.in_flight)
    for (Access& access : accesses) access.announced = true;
  // gfx9 keeps the order of a block's stores, so whoever releases later also releases these.
  if (wave.block->program.generation == 9) wave.age_stores(~0u);
}

void only_the_blocks_barrier(Decoding& decoding) {
  if (i16(decoding.instruction.operands[0].value) != -1) throw Unknown();
}

void read_clock(Wave& wave, const Instruction& instruction) {
  using Ticks = std::chrono::duration<u64, std::ratio<1, machine::kAmdTicksPerSecond>>;
  const auto now = duration_cast<Ticks>(std::chrono::steady_clock::now().time_since_epoch());
  write_scalar<u64>(wave, instruction.operands[0], now.count());
  const Counter counter = wave.block->program.generation >= 12 ? kScalarLoads : kShared;
  wave.issue(counter, {Access::Nothing, instruction.operands[0]});
}

/// Keeps a field of MODE in `offsets`, as its first bit and its width.
void field_of_mode(Decoding& decoding) {
  const std::string field = decoding.take("hwreg").value_or("");
  const std::string name = field.substr(0, field.find(','));
  if (name != "HW_REG_MODE" && name != "HW_REG_WAVE_MODE") throw Unknown();
  auto& [first, width] = decoding.instruction.offsets = {0, 32};
  sscanf(field.c_str() + name.size(), ", %d, %d", &first, &width);
}

u32 field_mask(const Instruction& instruction) {
  return ~0u >> (32 - instruction.offsets[1]) << instruction.offsets[0];
}

void set_mode(Wave& wave, const Instruction& instruction) {
  const u32 value = read_scalar<u32>(wave, instruction.operands[0]) << instruction.offsets[0];
  const u32 changed = (wave.scalars[kMode] ^ value) & field_mask(instruction);
  if (changed & ~kSaturate) wave.fail("of MODE, the interpreter follows only FP16_OVFL");
  wave.scalars[kMode] ^= changed;
}

void get_mode(Wave& wave, const Instruction& instruction) {
  const u32 field = wave.scalars[kMode] & field_mask(instruction);
  write_scalar(wave, instruction.operands[0], field >> instruction.offsets[0]);
}

void get_program_counter(Wave& wave, const Instruction& instruction) {
  const char* after = wave.block->launch.object->memory.data() + instruction.address + 4;
  write_scalar(wave, instruction.operands[0], reinterpret_cast<u64>(after));
}

/// A jump that is too long for a branch.
void set_program_counter(Wave& wave, const Instruction& instruction) {
  const u64 address = read_scalar<u64>(wave, instruction.operands[0]) -
                      reinterpret_cast<u64>(wave.block->launch.object->memory.data());
  const auto& all = wave.block->program.instructions;
  const auto found = std::ranges::lower_bound(all, address, {}, &Instruction::address);
  if (found == all.end() || found->address != address) wave.fail("a jump leaves its kernel");
  wave.next = &*found;
}

} // namespace

void define_control(Table& table) {
  table.define("s_branch", branch([](const Wave&) { return true; }));
  table.define("s_cbranch_scc0", branch([](const Wave& wave) { return !wave.scc; }));
  table.define("s_cbranch_scc1", branch([](const Wave& wave) { return wave.scc; }));
  table.define("s_cbranch_vccz", branch([](const Wave& wave) { return wave.mask(kVcc) == 0; }));
  table.define("s_cbranch_vccnz", branch([](const Wave& wave) { return wave.mask(kVcc) != 0; }));
  table.define("s_cbranch_execz", branch([](const Wave& wave) { return wave.exec() == 0; }));
  table.define("s_cbranch_execnz", branch([](const Wave& wave) { return wave.exec() != 0; }));
  table.define("s_getpc_b64", {get_program_counter, 1});
  table.define("s_setpc_b64", {set_program_counter, 1});

  table.define("s_endpgm", {[](Wave& wave, const Instruction&) { wave.state = Wave::Ended; }});
  table.define("s_sleep", {[](Wave& wave, const Instruction&) { wave.state = Wave::Sleeping; }});
  table.define("s_trap", {[](Wave& wave, const Instruction&) { wave.fail("the kernel trapped"); }});
  table.define("s_barrier", {reach_barrier, 0});
  // Arriving only at the wait is one of the ways in which a split barrier may go.
  table.define("s_barrier_signal", {nothing, 1, only_the_blocks_barrier});
  table.define("s_barrier_wait", {reach_barrier, 1, only_the_blocks_barrier});

  table.define("s_memrealtime", {read_clock, 1});
  table.define("s_sendmsg_rtn_b64", {read_clock, 1, only_message("MSG_RTN_GET_REALTIME")});
  table.define("s_sendmsg", {nothing, 0, only_message("MSG_DEALLOC_VGPRS")});
  table.define("s_setreg_b32 s_setreg_imm32_b32", {set_mode, 1, field_of_mode});
  table.define("s_getreg_b32", {get_mode, 1, field_of_mode});

  table.define("s_nop v_nop s_clause s_delay_alu s_wait_alu s_waitcnt_depctr s_setprio "
               "s_inst_prefetch s_set_inst_prefetch_distance",
               {nothing, {}, [](Decoding& decoding) { decoding.modifiers.clear(); }});
}

} // namespace amdgpu
