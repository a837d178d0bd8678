// From LLVM's text of an instruction to its operands and handler.
#include "wave.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace amdgpu {
namespace {

using std::string;
using std::string_view;

const Table& table() {
  static const Table* const all = [] {
    auto* table = new Table;
    for (const auto define :
         {define_control, define_scalar, define_vector, define_vector_float, define_conversions,
          define_cross_lane, define_matrix, define_memory, define_ordering})
      define(*table);
    return table;
  }();
  return *all;
}

/// Splits at spaces and commas, except between brackets.
std::vector<string> words_of(string_view text) {
  std::vector<string> words(1);
  int depth = 0;
  for (const char letter : text) {
    depth += (letter == '(' || letter == '[') - (letter == ')' || letter == ']');
    if (depth > 0 || (letter != ' ' && letter != ','))
      words.back() += letter;
    else if (!words.back().empty())
      words.emplace_back();
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

bool strip(string& word, string_view before, string_view after) {
  if (word.size() <= before.size() + after.size()) return false;
  if (!word.starts_with(before) || !word.ends_with(after)) return false;
  word = word.substr(before.size(), word.size() - before.size() - after.size());
  return true;
}

bool parse_number(const string& word, Operand& operand) {
  if (!isdigit(word[word[0] == '-'])) return false;
  if (word.find('.') != string::npos) {
    operand.kind = Operand::Float;
    operand.value = std::bit_cast<u64>(strtod(word.c_str(), nullptr));
  } else {
    operand.kind = word.starts_with("0x") ? Operand::Literal : Operand::Integer;
    operand.value = strtoull(word.c_str(), nullptr, 0);
  }
  return true;
}

bool parse_register(string word, Operand& operand) {
  static const std::map<string, std::pair<u16, u8>> kNamed = {
      {"vcc", {kVcc, 2}},   {"vcc_lo", {kVcc, 1}},   {"vcc_hi", {kVcc + 1, 1}},   {"m0", {kM0, 1}},
      {"exec", {kExec, 2}}, {"exec_lo", {kExec, 1}}, {"exec_hi", {kExec + 1, 1}},
  };
  operand.kind = Operand::Scalar;
  if (const auto named = kNamed.find(word); named != kNamed.end()) {
    std::tie(operand.index, operand.registers) = named->second;
    return true;
  }
  if (strip(word, "v", ""))
    operand.kind = Operand::Vector;
  else if (strip(word, "a", ""))
    operand.kind = Operand::Vector, operand.index = kVectors;
  else if (strip(word, "ttmp", ""))
    operand.index = kTtmp;
  else if (!strip(word, "s", ""))
    return false;
  if (strip(word, "", ".l")) operand.select(16, 0);
  if (strip(word, "", ".h")) operand.select(16, 1);
  const bool is_range = strip(word, "[", "]");
  if (!isdigit(word[0])) return false;
  char* end;
  const unsigned first = strtoul(word.c_str(), &end, 10);
  operand.index += first;
  operand.registers = is_range ? strtoul(end + 1, &end, 10) - first + 1 : 1;
  return *end == 0;
}

std::optional<Operand> parse_operand(string word) {
  if (word == "off" || word == "null") return Operand::constant(0);
  if (word == "src_shared_base") return Operand::constant(kSharedAperture);
  Operand operand;
  operand.negates = strip(word, "neg(", ")") || (!isdigit(word[1]) && strip(word, "-", ""));
  operand.drops_sign = strip(word, "|", "|");
  operand.sign_extends = strip(word, "sext(", ")");
  strip(word, "lit(", ")");
  if (parse_number(word, operand) || parse_register(word, operand)) return operand;
  return std::nullopt;
}

/// Sub-dword addressing: `BYTE_2`, `WORD_1` or `DWORD`.
void select_part(Operand& operand, const std::optional<string>& part) {
  if (part && part != "DWORD") operand.select(part->at(0) == 'B' ? 8 : 16, part->back() - '0');
}

void select_parts(Decoding& decoding, unsigned destinations) {
  auto& operands = decoding.instruction.operands;
  select_part(operands[0], decoding.take("dst_sel"));
  select_part(operands[destinations], decoding.take("src0_sel"));
  select_part(operands[destinations + 1], decoding.take("src1_sel"));
  const string unused = decoding.take("dst_unused").value_or("UNUSED_PAD");
  if (unused == "UNUSED_SEXT") throw Unknown();
  operands[0].preserves = unused == "UNUSED_PRESERVE";
}

/// `op_sel` has a bit for each source, and last one for the destination.
void select_halves(Decoding& decoding) {
  const std::vector<bool> high = decoding.take_list("op_sel");
  for (size_t i = 0; i < high.size(); i++)
    if (high[i]) decoding.instruction.operands[(i + 1) % high.size()].select(16, 1);
}

void run_halves(Wave& wave, const Instruction& instruction) {
  for (const Instruction& half : *instruction.halves) half.run(wave, half);
}

void save_and_run_halves(Wave& wave, const Instruction& instruction) {
  wave.vectors[kSpare] = wave.vectors[instruction.halves->front().operands[0].index];
  run_halves(wave, instruction);
}

} // namespace

std::optional<string> Decoding::take(const string& name) {
  auto taken = modifiers.extract(name);
  return taken ? std::optional(std::move(taken.mapped())) : std::nullopt;
}

i64 Decoding::take_number(const string& name, i64 otherwise) {
  const auto text = take(name);
  return text ? strtoll(text->c_str(), nullptr, 0) : otherwise;
}

std::vector<bool> Decoding::take_list(const string& name) {
  std::vector<bool> bits;
  for (const char letter : take(name).value_or(""))
    if (isdigit(letter)) bits.push_back(letter == '1');
  return bits;
}

void Table::define(const string& names, const Definition& definition) {
  for (const string& name : words_of(names))
    if (!definitions_.emplace(name, definition).second)
      machine::fail("%s is defined twice", name.c_str());
}

const Definition& Table::operator[](const string& name) const {
  const auto found = definitions_.find(name);
  if (found == definitions_.end()) throw Unknown();
  return found->second;
}

void join_halves(Instruction& instruction) {
  auto& [first, second] = *instruction.halves;
  instruction.run = run_halves;
  for (unsigned i = 1; i < second.count; i++) {
    Operand& source = second.operands[i];
    if (source.kind != Operand::Vector || source.index != first.operands[0].index) continue;
    source.index = kSpare;
    instruction.run = save_and_run_halves;
  }
}

void decode(Instruction& instruction, const Target& target) {
  if (const size_t join = instruction.text.find(" :: "); join != string_view::npos) {
    instruction.halves = std::make_unique<std::array<Instruction, 2>>();
    instruction.halves->front().text = instruction.text.substr(0, join);
    instruction.halves->back().text = instruction.text.substr(join + 4);
    for (Instruction& half : *instruction.halves) decode(half, target);
    return join_halves(instruction);
  }

  std::vector<string> words = words_of(instruction.text);
  Decoding decoding{instruction, target};
  for (size_t i = 1; i < words.size(); i++) {
    const string& word = words[i];
    if (const auto operand = parse_operand(word)) {
      if (instruction.count == instruction.operands.size()) throw Unknown();
      instruction.add(*operand);
      if (operand->kind == Operand::Vector)
        instruction.operands[instruction.count - 1].index += kFirstVector;
      continue;
    }
    const size_t end = std::min(word.find_first_of(":("), word.size());
    const size_t start = std::min(end + 1, word.size());
    decoding.modifiers[word.substr(0, end)] =
        word.substr(start, word.size() - start - word.ends_with(')'));
  }

  string& name = words[0];
  const bool has_parts = strip(name, "", "_sdwa");
  const bool has_short_form = strip(name, "", "_e32") || strip(name, "", "_e64");
  if (strip(name, "v_dual_", "")) name = "v_" + name;
  if (decoding.take("clamp")) name += "+clamp";
  const Definition& definition = table()[name];
  // On gfx9 the 16-bit instructions that gfx8 had too clear the upper half of their destination.
  if (has_short_form && target.generation() == 9) instruction.operands[0].preserves = false;
  if (has_parts) select_parts(decoding, definition.destinations);
  if (!name.starts_with("v_pk_")) select_halves(decoding);
  instruction.run = definition.run;
  if (definition.prepare) definition.prepare(decoding);
  if (!decoding.modifiers.empty()) throw Unknown();
  if (definition.operands && definition.operands != instruction.count) throw Unknown();
}

} // namespace amdgpu
