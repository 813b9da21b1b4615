#pragma once

#include <map>
#include <string>

namespace frit {

// Source text with indentation, and names that are each given out once.
class Writer {
 public:
  void line(const std::string &text);
  // `header {`, and one level in.
  void open(const std::string &header);
  void close(const std::string &suffix = "");

  // An identifier that resembles `wish`.
  std::string fresh_name(const std::string &wish);

  const std::string &text() const { return text_; }

 private:
  std::string text_;
  int depth_ = 0;
  std::map<std::string, int> uses_;
};

// What a schedule calls a loop, to which Halide adds a suffix when it makes it start from 0.
std::string scheduled_name(const std::string &loop);

// `name` with an underscore for each character that an identifier cannot have.
std::string identifier_for(std::string name);

}  // namespace frit
