#include "formats/npy.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "ir/error.h"
#include "ir/lfs_pointer.h"
#include "ir/limits.h"
#include "system/files.h"

namespace frit {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t data_alignment = 64;

std::string_view take(std::string_view &text, size_t count) {
  if (text.size() < count) {
    fail("it is truncated");
  }
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(count);
  return taken;
}

std::string_view take_header(std::string_view &file) {
  if (!file.starts_with(magic)) {
    fail("it does not start as a .npy file does");
  }
  const int version = static_cast<unsigned char>(take(file, magic.size() + 2)[magic.size()]);
  if (version < 1 || version > 3) {
    fail("its format has version {}, and Frit reads 1 to 3", version);
  }
  const std::string_view length = take(file, version == 1 ? 2 : 4);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data(), length.size());
  return take(file, header_bytes);
}

// The header is a Python dict. This is its text from the value of `key` on.
std::string_view value_at(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  const size_t start =
      colon == std::string::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string::npos) {
    fail("its header has no '{}'", key);
  }
  return header.substr(start);
}

ElementType type_in(std::string_view header) {
  const std::string_view value = value_at(header, "descr");
  const std::string_view name = value.substr(1, value.find('\'', 1) - 1);
  if (!name.empty() && name.front() != '>') {
    if (const auto type = type_with(&TypeInfo::npy_name, name.substr(1))) {
      return *type;
    }
  }
  fail("its type is '{}', and Frit reads little-endian booleans, integers and floats", name);
}

std::vector<int64_t> extents_in(std::string_view header) {
  std::string_view text = value_at(header, "shape");
  std::vector<int64_t> extents;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, "), text.size()));
    if (text.starts_with(')')) {
      return extents;
    }
    int64_t extent = -1;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (extent < 0) {
      fail("its shape is not a list of sizes");
    }
    if (extents.size() == limits::rank) {
      fail("its shape is over the limit of {} axes", limits::rank);
    }
    extents.push_back(extent);
    text.remove_prefix(parsed.ptr - text.data());
  }
}

// `stored` has the right shape, but holds its elements with the first axis fastest.
Tensor in_row_major_order(const Tensor &stored) {
  const std::vector<int64_t> &extents = stored.extents();
  const int64_t width = bytes_of(stored.type());
  const int64_t count = stored.size();
  std::vector<std::byte> bytes(stored.bytes().size());
  for (int64_t from = 0; from < count; ++from) {
    int64_t rest = from;
    int64_t to = 0;
    for (const int64_t extent : extents) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(&stored.bytes()[from * width], width, &bytes[to * width]);
  }
  return {stored.type(), extents, std::move(bytes)};
}

Tensor parse_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const auto data = std::as_bytes(std::span(file));
  const Tensor stored(type_in(header), extents_in(header), {data.begin(), data.end()});
  return value_at(header, "fortran_order").starts_with("True") ? in_row_major_order(stored)
                                                               : stored;
}

// The archive's current file, which grows only as its bytes come.
std::string inflated(unzFile archive) {
  std::string bytes;
  std::array<char, 1 << 16> part = {};
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0 && (count = unzReadCurrentFile(archive, part.data(), part.size())) > 0) {
    bytes.append(part.data(), count);
  }
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK) {
    fail("it is damaged");
  }
  return bytes;
}

}  // namespace

std::map<std::string, Tensor> read_npz(const std::filesystem::path &path) {
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) {
    refuse_lfs_pointer(path);
    fail("cannot read {}: {}", path.string(),
         read_file(path).empty()
             ? "it is empty"
             : "it is not a .npz file with arrays in it, as numpy.savez writes");
  }
  std::map<std::string, Tensor> arrays;
  for (int status = unzGoToFirstFile(archive.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive.get())) {
    std::array<char, 1024> file = {};
    unzGetCurrentFileInfo64(archive.get(), nullptr, file.data(), file.size() - 1, nullptr, 0,
                            nullptr, 0);
    const std::string name = std::filesystem::path(file.data()).replace_extension();
    try {
      arrays[name] = parse_npy(inflated(archive.get()));
    } catch (const Error &error) {
      fail("cannot read '{}' of {}: {}", name, path.string(), error.what());
    }
  }
  return arrays;
}

Tensor read_npy(const std::filesystem::path &path, ElementType wanted) {
  const std::string file = read_file(path);
  try {
    const Tensor read = parse_npy(file);
    return read.type() == ElementType::f8e4m3 && is_fp8(wanted)
               ? Tensor(wanted, read.extents(), {read.bytes().begin(), read.bytes().end()})
               : read;
  } catch (const Error &error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

void write_npy(const std::filesystem::path &path, const Tensor &tensor) {
  std::string shape;
  for (const int64_t extent : tensor.extents()) {
    shape += fmt::format("{},", extent);
  }
  // NumPy cannot read what ml_dtypes calls f8e5m2.
  const std::string_view name = is_fp8(tensor.type()) ? "V1" : info_of(tensor.type()).npy_name;
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", name, shape);
  const size_t used = magic.size() + 4 + header.size() + 1;
  header += std::string(data_alignment - used % data_alignment, ' ') + '\n';
  const std::array<char, 4> version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                                  static_cast<char>(header.size() >> 8)};
  write_parts(path, {magic,
                     {version_and_length.data(), version_and_length.size()},
                     header,
                     as_text(tensor.bytes())});
}

}  // namespace frit
