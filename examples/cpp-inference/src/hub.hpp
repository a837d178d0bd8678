#pragma once

#include <filesystem>
#include <string>

// The folder of a model. `name` is a folder, or a model on Hugging Face, which curl fetches once.
std::filesystem::path locate_model(const std::string& name);
