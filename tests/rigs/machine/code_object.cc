#include "code_object.h"

#include <elf.h>
#include <span>

namespace machine {
namespace {

template <class T> std::span<const T> table(const std::string& file, size_t offset, size_t count) {
  return {reinterpret_cast<const T*>(&file.at(offset)), count};
}

} // namespace

CodeObject::CodeObject(std::string bytes) : file(std::move(bytes)) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(file, 0, 1)[0];
  for (const Elf64_Phdr& segment : table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    memory.resize(std::max(memory.size(), segment.p_vaddr + segment.p_memsz));
    file.copy(&memory[segment.p_vaddr], segment.p_filesz, segment.p_offset);
  }
  const auto sections = table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const size_t count = section.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym& entry : table<Elf64_Sym>(file, section.sh_offset, count)) {
      const char* name = &file.at(sections[section.sh_link].sh_offset + entry.st_name);
      symbols[name] = {memory.data() + entry.st_value, entry.st_size};
    }
  }
}

std::string CodeObject::target() const {
  const size_t start = file.find("gfx", file.find("amdgcn-amd-amdhsa--"));
  if (start == std::string::npos) fail("a code object does not name its target");
  const size_t end = file.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz-", start);
  return file.substr(start, end - start);
}

const KernelDescriptor& CodeObject::descriptor(const std::string& kernel) const {
  return *reinterpret_cast<const KernelDescriptor*>(symbols.at(kernel + ".kd").address);
}

} // namespace machine
