#include "ir/scanner.h"

#include <algorithm>
#include <charconv>

#include "ir/error.h"
#include "ir/quote.h"

namespace frit {

Scanner::Scanner(std::string_view text) : text_(text), rest_(text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (rest_.starts_with(byte_order_mark)) {
    rest_.remove_prefix(byte_order_mark.size());
  }
  if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff")) {
    fail("it is UTF-16; save it as UTF-8");
  }
  // The first comment would take in all the rest.
  if (rest_.find('\n') == std::string_view::npos && rest_.find('\r') < rest_.size() - 1) {
    fail("its lines end in a carriage return alone; save it with LF or CRLF");
  }
}

int Scanner::line() const {
  return 1 + static_cast<int>(std::count(text_.begin(), rest_.begin(), '\n'));
}

char Scanner::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with('#')) {
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  }
  return rest_.empty() ? '\0' : rest_[0];
}

bool Scanner::at_end() {
  peek();
  return rest_.empty();
}

bool Scanner::at_real() {
  Scanner ahead = *this;
  ahead.accept("-");
  if (ahead.peek_word() == "inf" || ahead.peek_word() == "nan") {
    return true;
  }
  const size_t digits = ahead.rest_.find_first_not_of("0123456789");
  return digits > 0 && digits != std::string_view::npos &&
         std::string_view(".eE").find(ahead.rest_[digits]) != std::string_view::npos;
}

bool Scanner::accept(std::string_view token) {
  peek();
  const bool found =
      is_identifier_character(token[0]) ? peek_word() == token : rest_.starts_with(token);
  rest_.remove_prefix(found ? token.size() : 0);
  return found;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) {
    unexpected(fmt::format("'{}'", token));
  }
}

void Scanner::skip_blank_lines() {
  while (accept("\n")) {
  }
}

void Scanner::end_line() {
  if (!at_end() && peek() != '\n') {
    unexpected("the end of the line");
  }
  skip_blank_lines();
}

std::string Scanner::name() {
  if (peek() == '"') {
    return quoted();
  }
  const std::string_view word = peek_word();
  if (word.empty()) {
    unexpected("a name");
  }
  rest_.remove_prefix(word.size());
  return std::string(word);
}

std::string_view Scanner::peek_word() {
  peek();
  return {rest_.begin(), std::ranges::find_if_not(rest_, is_identifier_character)};
}

template <typename Number>
Number Scanner::number(std::string_view wanted) {
  peek();
  Number value{};
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
  if (error != std::errc()) {
    unexpected(wanted);
  }
  rest_ = {end, rest_.end()};
  return value;
}

int64_t Scanner::integer() {
  return number<int64_t>("an integer");
}

double Scanner::real() {
  return number<double>("a number");
}

void Scanner::unexpected(std::string_view wanted) {
  if (at_end() || peek() == '\n') {
    fail("expected {}, and the {} ends", wanted, at_end() ? "text" : "line");
  }
  std::string found(rest_.substr(0, std::min<size_t>(rest_.find_first_of("\r\n"), 20)));
  std::ranges::replace_if(found, [](char character) { return character < ' '; }, '?');
  fail("expected {}, and found '{}'", wanted, found);
}

std::string Scanner::quoted() {
  rest_.remove_prefix(1);
  std::string text;
  while (!rest_.starts_with('"')) {
    if (rest_.empty() || rest_[0] == '\n') {
      fail("a string has no closing quote");
    }
    if (rest_[0] != '\\') {
      text += rest_[0];
      rest_.remove_prefix(1);
      continue;
    }
    const std::string_view digits = rest_.substr(1, 2);
    uint8_t byte = 0;
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.begin() + 2) {
      unexpected("two hexadecimal digits after the backslash");
    }
    text += static_cast<char>(byte);
    rest_.remove_prefix(3);
  }
  rest_.remove_prefix(1);
  return text;
}

}  // namespace frit
