#pragma once

#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <string_view>

namespace frit::runtime {

// Parsed JSON that is safe when memory runs out. The library's own destructor allocates, and would
// end the process if it could not; this one empties each list and object first.
class JsonDocument {
 public:
  // Throws a nlohmann::json::exception unless `text` starts with a value of JSON.
  explicit JsonDocument(std::string_view text) : JsonDocument() {
    // Only from a stream does the library parse into a value that its caller owns.
    Buffer buffer(text);
    std::istream stream(&buffer);
    stream >> root_;
    if (!(stream >> std::ws).eof()) {
      empty(root_);
      root_ = nullptr;
    }
  }
  JsonDocument(const JsonDocument &) = delete;
  JsonDocument &operator=(const JsonDocument &) = delete;
  ~JsonDocument() { empty(root_); }

  // Null if more follows the value.
  const nlohmann::json &root() const { return root_; }

 private:
  struct Buffer : std::streambuf {
    explicit Buffer(std::string_view text) {
      char *start = const_cast<char *>(text.data());
      setg(start, start, start + text.size());
    }
  };

  // Delegating to this has the destructor run when parsing throws.
  JsonDocument() = default;

  // No valid file is nested this deep, and the rest of one that is must not overflow the stack.
  static void empty(nlohmann::json &json, int levels = 16) {
    if (json.is_structured() && levels > 0) {
      for (nlohmann::json &item : json) {
        empty(item, levels - 1);
      }
      json.clear();
    }
  }

  nlohmann::json root_;
};

}  // namespace frit::runtime
