#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

// Reads the tokens of the text form. Spaces and comments are skipped; line ends are tokens.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  int line() const;
  // The first character of the next token, or 0 at the end.
  char peek();
  bool at_end();
  bool at_real();

  // Takes the punctuation or the whole word, if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skip_blank_lines();
  void end_line();

  // A word or a quoted string.
  std::string name();
  // The word that comes next, which is not taken.
  std::string_view peek_word();
  int64_t integer();
  double real();

  [[noreturn]] void unexpected(std::string_view wanted);

 private:
  std::string quoted();
  template <typename Number>
  Number number(std::string_view wanted);

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace frit
