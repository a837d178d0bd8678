#include "hub.hpp"

#include <algorithm>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace {

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

void download(const std::string& url, const fs::path& path) {
  const std::string partial = path.string() + "." + std::to_string(getpid());
  const char* command[] = {"curl",      "-fsSL", "--create-dirs", "-o", partial.c_str(),
                           url.c_str(), {}};
  pid_t child;
  int status = -1;
  if (posix_spawnp(&child, "curl", nullptr, nullptr, const_cast<char**>(command), environ) == 0)
    waitpid(child, &status, 0);
  if (status != 0) {
    fs::remove(partial);
    throw std::runtime_error("curl could not fetch " + url);
  }
  fs::rename(partial, path);
}

} // namespace

fs::path locate_model(const std::string& name) {
  if (fs::is_directory(name)) return name;
  if (std::count(name.begin(), name.end(), '/') != 1 || name[0] == '/' || name[0] == '.')
    throw std::runtime_error(name + " is neither a folder nor a name like distilbert/distilgpt2");
  const fs::path cache = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache");
  const fs::path folder = cache / "wccl-inference" / name;
  const std::string hub = variable("HF_ENDPOINT", "https://huggingface.co");
  for (const char* file : {"config.json", "merges.txt", "model.safetensors"})
    if (!fs::exists(folder / file))
      download(hub + "/" + name + "/resolve/main/" + file, folder / file);
  return folder;
}
