#include "frontend/onnx/external_data.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <system_error>

#include "ir/error.h"
#include "ir/lfs_pointer.h"

namespace frit::onnx {
namespace {

namespace fs = std::filesystem;

int64_t number_at(const std::map<std::string, std::string> &place, const std::string &key,
                  int64_t otherwise) {
  const auto found = place.find(key);
  if (found == place.end()) {
    return otherwise;
  }
  const std::string &text = found->second;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    fail("its external data has the {} '{}', which is not a count of bytes", key, text);
  }
  return number;
}

bool is_within(const fs::path &file, const fs::path &folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path real_path(const fs::path &path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail("cannot read its external data '{}': {}", path.string(), error.message());
  }
  return real;
}

// In Hugging Face's cache, each file of CACHE/models--ORG--NAME/snapshots/REVISION is a link to a
// blob, which is among the repository's own or among those that the cache's repositories share.
bool is_blob_of_snapshot(const fs::path &file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path().parent_path();
    if (folder.parent_path().filename() == "snapshots" &&
        repository.filename().string().find("--") != std::string::npos) {
      return is_within(file, repository / "blobs") ||
             is_within(file, repository.parent_path() / "blobs");
    }
  }
  return false;
}

fs::path locate(const fs::path &model, const fs::path &location) {
  if (!location.is_absolute() && std::ranges::count(location, fs::path("..")) == 0) {
    const fs::path folder = real_path(fs::absolute(model).parent_path());
    fs::path file = real_path(folder / location);
    // Through a link to a folder of blobs, the model could name any of them.
    const bool is_own_link = is_within(real_path((folder / location).parent_path()), folder);
    if (is_within(file, folder) || is_within(file, real_path(model).parent_path()) ||
        (is_own_link && is_blob_of_snapshot(file, folder))) {
      return file;
    }
  }
  fail("its external data '{}' is outside the model's folder", location.string());
}

}  // namespace

std::vector<std::byte> read_external_data(const fs::path &model,
                                          const std::map<std::string, std::string> &place,
                                          int64_t size) {
  if (!place.contains("location")) {
    fail("its external data has no location");
  }
  const fs::path file = locate(model, place.at("location"));
  refuse_lfs_pointer(file);
  const int64_t offset = number_at(place, "offset", 0);
  if (const int64_t length = number_at(place, "length", size); length != size) {
    fail("its external data has {} bytes, but its type and shape need {}", length, size);
  }
  std::error_code error;
  const auto available = static_cast<int64_t>(fs::file_size(file, error));
  if (error) {
    fail("cannot read its external data '{}': {}", file.string(), error.message());
  }
  if (size > available - offset) {
    fail("it needs {} bytes at {} of '{}', which has only {}", size, offset, file.string(),
         available);
  }
  std::vector<std::byte> bytes(size);
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(reinterpret_cast<char *>(bytes.data()), size)) {
    fail("cannot read its external data '{}'", file.string());
  }
  return bytes;
}

}  // namespace frit::onnx
