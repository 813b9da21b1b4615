#include "runtime/support/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "runtime/support/failure.h"
#include "runtime/support/json_document.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// Shards are named as in "model-00001-of-00002.safetensors".
std::string checkpoint_in(const std::string &folder) {
  std::set<std::string> found;
  std::error_code error;
  for (fs::directory_iterator item(folder, error), end; item != end; item.increment(error)) {
    const std::string name = item->path().filename();
    const bool is_whole = name.ends_with(".safetensors") && name.find("-of-") == std::string::npos;
    if (!name.starts_with('.') && (is_whole || name.ends_with(".safetensors.index.json"))) {
      found.insert(name);
    }
  }
  if (found.size() != 1) {
    refuse(FRIT_INVALID_WEIGHTS, "cannot read the weights ", folder, ": ",
           error           ? error.message()
           : found.empty() ? "it is a folder with no safetensors file or index"
                           : join("it has both ", *found.begin(), " and ", *found.rbegin(),
                                  "; give the path of one"));
  }
  return fs::path(folder) / *found.begin();
}

// The file of each tensor.
std::map<std::string, std::string> read_weight_map(const ByteSource &index) {
  const std::string broken = index.name() + " is not an index of safetensors files: ";
  if (index.size() > largest_header) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "it is over the limit of ", largest_header, " bytes");
  }
  const std::string text = index.text(0, index.size());
  std::map<std::string, std::string> files;
  try {
    const JsonDocument document(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text);
    for (const auto &[name, file] :
         document.root().at("weight_map").get_ref<const Json::object_t &>()) {
      files[name] = file.get_ref<const std::string &>();
    }
  } catch (const Json::exception &) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "it has no \"weight_map\" of tensors to files");
  }
  return files;
}

}  // namespace

void Checkpoint::add_path(const std::string &path) {
  std::error_code ignored;
  const std::string file = fs::is_directory(path, ignored) ? checkpoint_in(path) : path;
  if (file.ends_with(".json")) {
    add_shards(file);
  } else {
    tensors_.merge(index_safetensors(sources_.emplace_back(file)));
  }
}

void Checkpoint::add_shards(const std::string &index) {
  std::map<std::string, std::map<std::string, StoredTensor>> shards;
  for (const auto &[name, file] : read_weight_map(sources_.emplace_back(index))) {
    if (!shards.contains(file)) {
      const fs::path relative = file;
      if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0) {
        refuse(FRIT_INVALID_WEIGHTS, index, " lists ", file, ", which is outside its folder");
      }
      shards[file] =
          index_safetensors(sources_.emplace_back(fs::path(index).replace_filename(relative)));
    }
    if (!shards[file].contains(name)) {
      refuse(FRIT_INVALID_WEIGHTS, index, " lists '", name, "' in ", file, ", which lacks it");
    }
    tensors_.insert(shards[file].extract(name));
  }
}

void Checkpoint::add_memory(std::span<const std::byte> file) {
  tensors_.merge(index_safetensors(sources_.emplace_back(file, "the data given")));
}

void Checkpoint::add_tensor(const std::string &name, StoredTensor tensor, const void *data) {
  const std::span bytes(static_cast<const std::byte *>(data), tensor.bytes);
  tensor.source = &sources_.emplace_back(bytes, "the tensors given");
  tensors_[name] = std::move(tensor);
}

void Checkpoint::check_unchanged() const {
  for (const ByteSource &source : sources_) {
    source.check_unchanged();
  }
}

}  // namespace frit::runtime
