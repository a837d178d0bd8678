// Has LLVM disassemble a code object, and keeps the listing and a record of what ran in files.
#include "program.h"

#include <algorithm>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <span>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using machine::fail;

namespace amdgpu {
namespace {

using std::string;
using std::string_view;

/// A setting of one item.
string setting(const char* name) {
  const auto items = machine::setting(name, '\n');
  return items.empty() ? "" : items[0];
}

void disassemble(const string& object, const string& listing) {
  const string objdump = setting("OBJDUMP"), own = listing + "." + std::to_string(gettid());
  const string input = own + ".o";
  std::ofstream(input, std::ios::binary) << object;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, own.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  // With no environment, since the rig's library path holds another LLVM.
  const char *arguments[] = {objdump.c_str(), "-d", input.c_str(), nullptr}, *none[] = {nullptr};
  pid_t child;
  int status = posix_spawn(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments),
                           const_cast<char**>(none));
  while (status == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  posix_spawn_file_actions_destroy(&actions);
  unlink(input.c_str());
  if (status != 0 || rename(own.c_str(), listing.c_str()) != 0)
    fail("%s could not write %s", objdump.c_str(), listing.c_str());
}

/// Maps a file for good. With `bytes`, it is made that long and can be written.
std::span<char> map_file(const string& path, size_t bytes = 0) {
  const int file = open(path.c_str(), (bytes ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC, 0644);
  if (file < 0 || (bytes && ftruncate(file, bytes) != 0)) fail("cannot open %s", path.c_str());
  const size_t length = lseek(file, 0, SEEK_END);
  void* start = mmap(nullptr, length, PROT_READ | (bytes ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  if (start == MAP_FAILED) fail("cannot map %s", path.c_str());
  close(file);
  return {static_cast<char*>(start), length};
}

struct Listing {
  struct Line {
    string_view text;
    u32 address;
  };
  struct Function {
    size_t first, count;
  };
  std::vector<Line> lines;
  std::map<string, Function> functions;
  u8* ran;

  explicit Listing(const machine::CodeObject& object) {
    const string name = object.target() + "-" + std::to_string(std::hash<string>()(object.file));
    const string path = setting("LISTINGS") + "/" + name + ".s";
    if (!std::filesystem::exists(path)) disassemble(object.file, path);
    const std::span<char> file = map_file(path);
    read({file.data(), file.size()}, object);
    const string folder = setting("COVERAGE");
    const string record = folder + "/" + object.target() + " " + functions.begin()->first;
    ran = folder.empty() ? new u8[lines.size()]
                         : reinterpret_cast<u8*>(map_file(record, lines.size()).data());
  }

  void read(string_view rest, const machine::CodeObject& object) {
    Function* function = nullptr;
    size_t function_end = 0; // padding follows
    for (size_t end; (end = rest.find('\n')) != string_view::npos; rest.remove_prefix(end + 1)) {
      const string_view line = rest.substr(0, end);
      if (line.ends_with(">:")) {
        const size_t start = line.find('<') + 1;
        const auto symbol = object.symbols.find(string(line.substr(start, end - start - 2)));
        if (symbol == object.symbols.end()) continue;
        function = &(functions[symbol->first] = {lines.size(), 0});
        function_end = symbol->second.address - object.memory.data() + symbol->second.bytes;
      } else if (const size_t comment = line.find("//"); function && comment != string_view::npos) {
        const u32 address = strtoul(&line[comment + 2], nullptr, 16);
        if (address >= function_end) continue;
        lines.push_back({line.substr(1, line.find_last_not_of(' ', comment - 1)), address});
        function->count++;
      }
    }
  }
};

unsigned vectors_named(const Instruction& instruction) {
  unsigned most = 0;
  for (const Operand& operand : instruction.operands)
    if (operand.kind == Operand::Vector)
      most = std::max<unsigned>(most, operand.index + operand.registers);
  if (instruction.halves)
    for (const Instruction& half : *instruction.halves) most = std::max(most, vectors_named(half));
  return most;
}

void link_branches(Program& program) {
  auto& all = program.instructions;
  for (Instruction& branch : all) {
    if (!branch.branches) continue;
    const u32 address = branch.address + 4 + 4 * i16(branch.operands[0].value);
    const auto found = std::ranges::lower_bound(all, address, {}, &Instruction::address);
    if (found == all.end() || found->address != address)
      fail("%s branches out of itself at %#x", program.name.c_str(), branch.address);
    branch.destination = &*found;
  }
}

Program build(const machine::CodeObject& object, const Listing& listing, const string& kernel) {
  const auto [first, count] = listing.functions.at(kernel);
  const Target target{object.target()};
  Program program{.name = kernel,
                  .target = target,
                  .generation = target.generation(),
                  .is_chiplets = target.is_chiplets(),
                  .stores_have_scope = target.stores_have_scope(),
                  .instructions = std::vector<Instruction>(count),
                  .ran = listing.ran + first};
  const std::vector<string> skipped = machine::setting("SKIP");
  std::set<string_view> unknown_names;
  string unknown;
  for (size_t i = 0; i < count; i++) {
    Instruction& instruction = program.instructions[i];
    const auto [text, address] = listing.lines[first + i];
    const bool skips = std::ranges::any_of(skipped, [&](auto& it) { return text.starts_with(it); });
    instruction.text = skips ? "s_nop 0" : text;
    instruction.address = address;
    try {
      decode(instruction, target);
    } catch (Unknown) {
      if (unknown_names.insert(text.substr(0, text.find(' '))).second) (unknown += "\n  ") += text;
    }
    program.vectors = std::max(program.vectors, vectors_named(instruction));
  }
  if (!unknown.empty())
    fail("%s for %s has instructions that the interpreter does not know:%s", kernel.c_str(),
         target.name.c_str(), unknown.c_str());
  link_branches(program);
  return program;
}

} // namespace

const Program& Program::of(const machine::CodeObject& object, const string& kernel) {
  struct Loaded {
    Listing listing;
    std::map<string, Program> programs = {};
    explicit Loaded(const machine::CodeObject& object) : listing(object) {}
  };
  static std::mutex mutex;
  // HIP loads the same file for each GPU.
  static auto& by_file = *new std::map<string_view, Loaded>;
  static auto& by_object = *new std::map<const machine::CodeObject*, Loaded*>;
  const std::lock_guard lock(mutex);
  Loaded*& loaded = by_object[&object];
  if (!loaded) loaded = &by_file.try_emplace(object.file, object).first->second;
  auto& [listing, programs] = *loaded;
  if (!programs.contains(kernel)) programs.emplace(kernel, build(object, listing, kernel));
  return programs.at(kernel);
}

} // namespace amdgpu
