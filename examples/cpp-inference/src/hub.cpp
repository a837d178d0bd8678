#include "hub.hpp"

#include "checkpoint.hpp"
#include "config.hpp"
#include "files.hpp"
#include "tokenizer.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <iostream>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace {

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

// Says whether the server has the file.
bool download(const std::string& url, const fs::path& path) {
  std::cerr << "fetching " << url << "\n";
  const std::string partial = path.string() + ".partial";
  const char* command[] = {"curl",          "-fgL",  "--progress-bar", "-o",
                           partial.c_str(), "--url", url.c_str(),      nullptr};
  pid_t child;
  require(posix_spawnp(&child, "curl", nullptr, nullptr, const_cast<char**>(command), environ) == 0,
          "fetching a model needs curl");
  int status = -1;
  waitpid(child, &status, 0);
  status == 0 ? fs::rename(partial, path) : void(fs::remove(partial));
  constexpr int kRefusedByServer = 22;
  require(status == 0 || WEXITSTATUS(status) == kRefusedByServer, "curl could not fetch " + url);
  return status == 0;
}

} // namespace

fs::path locate_model(const std::string& name) {
  if (fs::is_directory(name)) return name;
  require(!fs::exists(name), name + " is a file: give --model its folder");
  require(fnmatch("[!.]*/[!.]*", name.c_str(), FNM_PATHNAME) == 0,
          name + " is neither a folder nor a name like HuggingFaceTB/SmolLM2-135M-Instruct");
  const fs::path cache = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache");
  const fs::path folder = cache / "wccl-inference" / name;
  const std::string url = variable("HF_ENDPOINT", "https://huggingface.co") + "/" + name;
  const auto fetch = [&](const std::string& file) {
    return exists(folder / file) || download(url + "/resolve/main/" + file, folder / file);
  };
  const auto need = [&](const std::string& file) {
    require(fetch(file), url + " has no " + file + ", or wants a login: give --model a folder");
  };

  // Of the processes that share the cache, the first fetches and the others wait.
  fs::create_directories(folder);
  const int lock = open((folder / "lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  flock(lock, LOCK_EX);
  // A model that will not run is refused before its weights are fetched.
  need("config.json"), Config{folder};
  // Not every model has this one, and a later run must not need the server.
  if (!exists(folder / "tokenizer.json")) fetch("generation_config.json");
  need("tokenizer.json"), Tokenizer{folder};
  const std::string index = "model.safetensors.index.json";
  if (!exists(folder / index) && !fetch("model.safetensors"))
    require(fetch(index), url + " has no safetensors");
  for (const std::string& file : Checkpoint::files(folder)) need(file);
  close(lock);
  return folder;
}
