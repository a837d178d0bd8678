// Loads, stores and atomics, of global, shared and scalar memory.
#include "operands.h"
#include "program.h"

#include <algorithm>
#include <utility>

namespace amdgpu {
namespace {

using std::string;

/// One lane's part of an access.
template <unsigned Bytes> using Data = std::array<u32, (Bytes + 3) / 4>;

/// A load of less than a word fills the bits that its destination selects.
template <unsigned Bytes>
void deliver(Wave& wave, const Operand& to, unsigned lane, Data<Bytes> data) {
  if constexpr (Bytes < 4) {
    if (to.sign_extends) data[0] = Bytes == 1 ? i8(data[0]) : i16(data[0]);
    const u32 field = ~0u >> (32 - to.width) << to.shift;
    data[0] = (wave.vectors[to.index][lane] & ~field) | (data[0] << to.shift & field);
  }
  for (unsigned i = 0; i < data.size(); i++) wave.vectors[to.index + i][lane] = data[i];
}

template <unsigned Bytes>
Data<Bytes> collect(const Wave& wave, const Operand& from, unsigned lane) {
  Data<Bytes> data;
  for (unsigned i = 0; i < data.size(); i++) data[i] = wave.vectors[from.index + i][lane];
  data[0] >>= from.shift;
  return data;
}

/// Calls `visit(address, bytes done, bytes)` for the part of an access in each line.
template <unsigned Bytes, class Visit> void by_lines(u64 address, Visit visit) {
  const unsigned room = Cache::kLineBytes - address % Cache::kLineBytes;
  if (room >= Bytes) return visit(address, 0, Bytes);
  visit(address, 0, room);
  visit(address + room, room, Bytes - room);
}

template <unsigned Bytes> void read_cached(Cache& cache, u64 address, void* to) {
  by_lines<Bytes>(address, [&](u64 part, unsigned done, unsigned bytes) {
    cache.read(part, static_cast<char*>(to) + done, bytes);
  });
}

char* shared_at(Wave& wave, u32 address, unsigned bytes) {
  std::vector<char>& shared = wave.block->shared;
  if (u64(address) + bytes > shared.size())
    wave.fail("address " + std::to_string(address) + " is past the block's shared memory");
  return &shared[address];
}

/// A vector address, or a scalar one with an offset for each lane.
u64 global_address(const Wave& wave, const Instruction& instruction, unsigned first,
                   unsigned lane) {
  const Operand &vector = instruction.operands[first],
                &base = instruction.operands[instruction.count - 1];
  const u64 upper = vector.registers == 2 ? u64(wave.vectors[vector.index + 1][lane]) << 32
                                          : read_scalar<u64>(wave, base);
  return upper + wave.vectors[vector.index][lane] + instruction.offsets[0];
}

template <unsigned Bytes> void check_untorn(const Wave& wave, u64 address) {
  if (address % std::min(std::bit_floor(Bytes), 8u) != 0)
    wave.fail("misaligned access with a scope");
}

template <unsigned Bytes> void load_global(Wave& wave, const Instruction& instruction) {
  Cache& cache = wave.block->cache;
  u64 fetched = 0;
  wave.for_active([&](unsigned lane) {
    const u64 address = global_address(wave, instruction, 1, lane);
    Data<Bytes> data = {};
    if (address >> 32 == kSharedAperture >> 32) {
      memcpy(&data, shared_at(wave, address, Bytes), Bytes);
    } else if (instruction.coherent) {
      check_untorn<Bytes>(wave, address);
      by_lines<Bytes>(address, [&](u64 part, unsigned, unsigned) {
        const u64 line = Cache::line_of(part);
        if (std::exchange(fetched, line) != line) cache.write_back(line);
      });
      // The host moves up to 16 bytes with one instruction, which tears no aligned word.
      memcpy(&data, reinterpret_cast<const void*>(address), Bytes);
      __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } else {
      read_cached<Bytes>(cache, address, &data);
    }
    deliver<Bytes>(wave, instruction.operands[0], lane, data);
  });
  wave.issue(kLoads, {wave.exec() ? Access::Load : Access::Nothing, instruction.operands[0]});
}

Counter store_counter(const Wave& wave) {
  return wave.block->program.generation == 9 ? kLoads : kStores;
}

template <unsigned Bytes> void store_global(Wave& wave, const Instruction& instruction) {
  Block& block = *wave.block;
  Access store{wave.exec() ? Access::Store : Access::Nothing};
  store.passes = instruction.coherent || !block.program.is_chiplets;
  if (wave.exec() && (instruction.coherent || !block.program.stores_have_scope))
    wave.check_released();
  wave.for_active([&](unsigned lane) {
    const u64 address = global_address(wave, instruction, 0, lane);
    const Data<Bytes> data = collect<Bytes>(wave, instruction.operands[1], lane);
    if (address >> 32 == kSharedAperture >> 32)
      return void(memcpy(shared_at(wave, address, Bytes), &data, Bytes));
    if (instruction.coherent) check_untorn<Bytes>(wave, address);
    by_lines<Bytes>(address, [&](u64 part, unsigned done, unsigned bytes) {
      block.cache.write(part, reinterpret_cast<const char*>(&data) + done, bytes);
      const u64 line = Cache::line_of(part);
      if (store.lines.empty() || store.lines.back() != line) store.lines.push_back(line);
    });
  });
  wave.issue(store_counter(wave), std::move(store));
}

/// With a destination, it has one operand more.
void add_atomically(Wave& wave, const Instruction& instruction) {
  const unsigned first = instruction.loaded;
  if (wave.exec()) wave.check_released();
  wave.for_active([&](unsigned lane) {
    const u64 address = global_address(wave, instruction, first, lane);
    const u32 amount = wave.vectors[instruction.operands[first + 1].index][lane];
    check_untorn<4>(wave, address);
    wave.block->cache.evict(Cache::line_of(address));
    const u32 old = __atomic_fetch_add(reinterpret_cast<u32*>(address), amount, __ATOMIC_SEQ_CST);
    if (first) wave.vectors[instruction.operands[0].index][lane] = old;
  });
  wave.issue(first ? kLoads : store_counter(wave), {wave.exec() ? Access::Store : Access::Nothing,
                                                    first ? instruction.operands[0] : Operand()});
}

/// With two `Places`, each has an offset of its own.
template <unsigned Bytes, unsigned Places>
void load_shared(Wave& wave, const Instruction& instruction) {
  wave.for_active([&](unsigned lane) {
    const u32 base = wave.vectors[instruction.operands[1].index][lane];
    Data<Bytes * Places> data = {};
    for (unsigned i = 0; i < Places; i++)
      memcpy(&data[i * Bytes / 4], shared_at(wave, base + instruction.offsets[i], Bytes), Bytes);
    deliver<Bytes * Places>(wave, instruction.operands[0], lane, data);
  });
  wave.issue(kShared, {Access::Nothing, instruction.operands[0]});
}

template <unsigned Bytes, unsigned Places>
void store_shared(Wave& wave, const Instruction& instruction) {
  wave.for_active([&](unsigned lane) {
    const u32 base = wave.vectors[instruction.operands[0].index][lane];
    for (unsigned i = 0; i < Places; i++) {
      const Data<Bytes> data = collect<Bytes>(wave, instruction.operands[1 + i], lane);
      memcpy(shared_at(wave, base + instruction.offsets[i], Bytes), &data, Bytes);
    }
  });
  wave.issue(kShared, {Access::Nothing});
}

/// No acquire reaches the scalar cache.
template <unsigned Bytes> void load_scalar(Wave& wave, const Instruction& instruction) {
  const auto& [to, base, offset, _3, _4] = instruction.operands;
  const u64 address = read_scalar<u64>(wave, base) + instruction.offsets[0] +
                      (offset.registers ? wave.scalars[offset.index] : offset.value);
  if (address % std::min(Bytes, 4u) != 0) wave.fail("misaligned scalar load");
  Data<Bytes> data = {};
  read_cached<Bytes>(wave.block->scalar_cache, address, &data);
  if (Bytes < 4 && to.sign_extends) data[0] = Bytes == 1 ? i8(data[0]) : i16(data[0]);
  std::ranges::copy(data, &wave.scalars[to.index]);
  const Counter counter = wave.block->program.generation >= 12 ? kScalarLoads : kShared;
  wave.issue(counter, {Access::ScalarLoad, to});
}

/// Of the cache policy, only whether the scope is wider than a block matters here.
void take_policy(Decoding& decoding, bool loads) {
  const bool glc = bool(decoding.take("glc")), dlc = bool(decoding.take("dlc"));
  const string scope = decoding.take("scope").value_or("");
  decoding.instruction.coherent = decoding.take("sc1") || scope == "SCOPE_DEV" ||
                                  scope == "SCOPE_SYS" ||
                                  (loads && glc && (dlc || decoding.target.generation() != 10));
  decoding.instruction.polls = loads && decoding.instruction.coherent;
  for (const char* hint : {"sc0", "slc", "nt", "th"}) decoding.take(hint);
}

/// Which bits of a register a narrow access moves.
enum Part { kWhole, kLow, kHigh };

Prepare access(bool loads, Part part = kWhole, bool is_signed = false) {
  return [=](Decoding& decoding) {
    Instruction& instruction = decoding.instruction;
    Operand& data = instruction.operands[loads ? 0 : 1];
    if (part != kWhole) data.select(16, part == kHigh);
    data.sign_extends = is_signed;
    instruction.loaded = loads;
    instruction.offsets[0] = decoding.take_number("offset");
    if (instruction.text[0] != 's') take_policy(decoding, loads);
  };
}

/// `older` is the spelling before gfx11, and `shared` that of the instructions for shared memory.
template <unsigned Bytes>
void define_load(Table& table, const string& older, const string& newer, const string& shared,
                 Part part = kWhole, bool is_signed = false) {
  const Prepare prepare = access(true, part, is_signed);
  for (const string& name : {older, newer}) {
    table.define("global_load_" + name + " flat_load_" + name, {load_global<Bytes>, {}, prepare});
    if (part == kWhole) table.define("s_load_" + name, {load_scalar<Bytes>, 3, prepare});
  }
  table.define("ds_read_" + shared + " ds_load_" + shared, {load_shared<Bytes, 1>, 2, prepare});
}

template <unsigned Bytes>
void define_store(Table& table, const string& older, const string& newer, const string& shared,
                  Part part = kWhole) {
  const Prepare prepare = access(false, part);
  for (const string& name : {older, newer})
    table.define("global_store_" + name + " flat_store_" + name,
                 {store_global<Bytes>, {}, prepare});
  table.define("ds_write_" + shared + " ds_store_" + shared, {store_shared<Bytes, 1>, 2, prepare});
}

template <unsigned Bytes> void define_words(Table& table, const string& older) {
  const string newer = "b" + std::to_string(8 * Bytes);
  define_load<Bytes>(table, older, newer, newer);
  define_store<Bytes>(table, older, newer, newer);
}

template <unsigned Bytes> void define_pairs(Table& table) {
  const auto define = [&](const string& older, const string& newer, unsigned stride) {
    const auto pair = [=](bool loads) {
      return [=](Decoding& decoding) {
        decoding.instruction.loaded = loads;
        decoding.instruction.offsets = {i32(decoding.take_number("offset0") * stride),
                                        i32(decoding.take_number("offset1") * stride)};
      };
    };
    const string type = "_b" + std::to_string(8 * Bytes) + " ";
    table.define("ds_read" + older + type + "ds_load" + newer + type,
                 {load_shared<Bytes, 2>, 2, pair(true)});
    table.define("ds_write" + older + type + "ds_store" + newer + type,
                 {store_shared<Bytes, 2>, 3, pair(false)});
  };
  define("2", "_2addr", Bytes);
  define("2st64", "_2addr_stride64", 64 * Bytes);
}

} // namespace

void define_memory(Table& table) {
  define_load<1>(table, "ubyte", "u8", "u8");
  define_load<1>(table, "sbyte", "i8", "i8", kWhole, true);
  define_load<2>(table, "ushort", "u16", "u16");
  define_load<2>(table, "sshort", "i16", "i16", kWhole, true);
  for (const auto& [half, part] : {std::pair<string, Part>{"d16", kLow}, {"d16_hi", kHigh}}) {
    define_load<1>(table, "ubyte_" + half, half + "_u8", "u8_" + half, part);
    define_load<1>(table, "sbyte_" + half, half + "_i8", "i8_" + half, part, true);
    define_load<2>(table, "short_" + half, half + "_b16", "u16_" + half, part);
  }
  define_store<1>(table, "byte", "b8", "b8");
  define_store<2>(table, "short", "b16", "b16");
  define_store<1>(table, "byte_d16_hi", "d16_hi_b8", "b8_d16_hi", kHigh);
  define_store<2>(table, "short_d16_hi", "d16_hi_b16", "b16_d16_hi", kHigh);
  define_words<4>(table, "dword");
  define_words<8>(table, "dwordx2");
  define_words<12>(table, "dwordx3");
  define_words<16>(table, "dwordx4");
  define_pairs<4>(table);
  define_pairs<8>(table);
  table.define("s_load_dwordx8 s_load_b256", {load_scalar<32>, 3, access(true)});
  table.define("s_load_dwordx16 s_load_b512", {load_scalar<64>, 3, access(true)});
  table.define("global_atomic_add global_atomic_add_u32",
               {add_atomically, {}, [](Decoding& decoding) {
                  access(false)(decoding);
                  decoding.instruction.loaded = decoding.instruction.count == 4;
                }});
}

} // namespace amdgpu
