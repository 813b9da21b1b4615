#include "frontend/onnx/file_limits.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "ir/error.h"
#include "ir/limits.h"

namespace frit::onnx {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

enum class Part : uint8_t { model, function, graph, node, attribute, other };

struct Field {
  Part owner;
  int number;  // in ONNX's schema
  Part part;
};

constexpr std::array<Field, 12> fields = {{
    {Part::model, 7, Part::graph},
    {Part::model, 25, Part::function},
    {Part::function, 7, Part::node},
    {Part::graph, 1, Part::node},
    {Part::graph, 5, Part::other},   // an initializer
    {Part::graph, 11, Part::other},  // an input
    {Part::graph, 12, Part::other},  // an output
    {Part::graph, 13, Part::other},  // a value's type
    {Part::graph, 15, Part::other},  // a sparse initializer
    {Part::node, 5, Part::attribute},
    {Part::attribute, 6, Part::graph},
    {Part::attribute, 11, Part::graph},
}};

// It seeks past the weights, where protobuf's own stream would read them.
class SeekingFile : public io::CopyingInputStream {
 public:
  explicit SeekingFile(const std::filesystem::path &path) : file_(path, std::ios::binary) {}

  int Read(void *buffer, int size) override {
    return static_cast<int>(file_.read(static_cast<char *>(buffer), size).gcount());
  }
  int Skip(int count) override { return file_.seekg(count, std::ios::cur) ? count : 0; }

 private:
  std::ifstream file_;
};

class Counter {
 public:
  explicit Counter(io::ZeroCopyInputStream &stream) : input_(&stream) {}

  // False if the file is damaged.
  bool count_within(Part owner) {
    while (const uint32_t tag = input_.ReadTag()) {
      const auto *field = std::ranges::find_if(fields, [&](const Field &known) {
        return known.owner == owner &&
               tag == Wire::MakeTag(known.number, Wire::WIRETYPE_LENGTH_DELIMITED);
      });
      if (!(field == fields.end() ? Wire::SkipField(&input_, tag) : count(field->part))) {
        return false;
      }
    }
    return true;
  }

 private:
  bool count(Part part) {
    if (part == Part::node && ++nodes_ > limits::nodes) {
      fail("the file is over the limit of {} nodes", limits::nodes);
    }
    if (++parts_ > most_parts) {
      fail("the file is over the limit of {} nodes, attributes, tensors and types", most_parts);
    }
    int bytes = 0;
    if (!input_.ReadVarintSizeAsInt(&bytes)) {
      return false;
    }
    const auto [outer_limit, depth_left] = input_.IncrementRecursionDepthAndPushLimit(bytes);
    const bool is_whole =
        depth_left >= 0 && (part == Part::other ? input_.Skip(bytes) : count_within(part));
    input_.PopLimit(outer_limit);
    input_.DecrementRecursionDepth();
    return is_whole;
  }

  static constexpr int64_t most_parts = 4 * limits::nodes;

  io::CodedInputStream input_;
  int64_t nodes_ = 0;
  int64_t parts_ = 0;
};

}  // namespace

void check_file_limits(const std::filesystem::path &path) {
  SeekingFile file(path);
  io::CopyingInputStreamAdaptor stream(&file);
  Counter(stream).count_within(Part::model);
}

}  // namespace frit::onnx
