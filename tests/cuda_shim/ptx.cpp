#include "ptx.h"

#include <fnmatch.h>

#include <array>
#include <cstdarg>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>

namespace shim {

struct Statement {
  struct Step {
    Instruction instruction;  // with no action, a branch
    std::optional<unsigned> guard;
    bool is_negated = false;
    std::string target;
  };
  unsigned operands = 0;
  std::vector<Step> steps;
  std::map<std::string, size_t> labels;
};

namespace {

// A statement's slots are one that holds 0, one for the sink `_`, its operands, and its registers.
constexpr unsigned first_operand = 2;
constexpr unsigned most_slots = 160;

Action action_of(const std::string &name) {
  for (const auto &table : {scalar_instructions, memory_instructions, matrix_instructions}) {
    for (const auto &[pattern, action] : table) {
      if (fnmatch(pattern, name.c_str(), FNM_EXTMATCH) == 0) {
        return action;
      }
    }
  }
  report(("it does not know the instruction " + name).c_str());
}

class Decoder {
 public:
  Decoder(const char *text, const char *constraints) : next_(text) {
    for (const char *letter = constraints; *letter != '\0'; ++letter) {
      const bool is_output = *letter == '=' || *letter == '+';
      letter += is_output ? 1 : 0;
      const unsigned bytes = *letter == 'h' ? 2 : *letter == 'l' || *letter == 'd' ? 8 : 4;
      declare("%" + std::to_string(statement_.operands++), is_output ? bytes : 0);
    }
  }

  Statement read() {
    while (peek() != '\0') {
      if (!take('{') && !take('}') && !take(';')) {
        read_step();
      }
    }
    return statement_;
  }

 private:
  void declare(const std::string &name, unsigned output_bytes) {
    if (slots_ == most_slots) {
      report("an asm statement has too many operands");
    }
    terms_[name] = {slots_++, output_bytes};
  }

  char peek() {
    next_ += std::strspn(next_, " \t\n");
    return *next_;
  }

  bool take(char mark) {
    const bool is_next = peek() == mark;
    next_ += is_next ? 1 : 0;
    return is_next;
  }

  std::string read_word() {
    peek();
    const size_t length = std::strcspn(next_, " \t\n,;{}[]+");
    if (length == 0) {
      report((std::string("it cannot read the PTX at: ") + next_).c_str());
    }
    return {std::exchange(next_, next_ + length), length};
  }

  Term read_term() {
    const std::string word = read_word();
    Term term;
    if (terms_.contains(word)) {
      term = terms_.at(word);
    } else {
      const bool is_float = word.starts_with("0f");
      char *end = nullptr;
      term.constant = std::strtoull(word.c_str() + (is_float ? 2 : 0), &end, is_float ? 16 : 0);
      if (*end != '\0') {
        report(("it does not know the operand " + word).c_str());
      }
    }
    term.constant += take('+') ? std::stoll(read_word(), nullptr, 0) : 0;
    return term;
  }

  void read_operand(std::vector<Term> &terms) {
    if (!take('{') && !take('[')) {
      terms.push_back(read_term());
      return;
    }
    do {
      read_operand(terms);
    } while (take(','));
    ++next_;
  }

  void read_step() {
    Statement::Step step;
    if (take('@')) {
      step.is_negated = take('!');
      step.guard = read_term().slot;
    }
    const std::string name = read_word();
    if (name.ends_with(':')) {
      statement_.labels[name.substr(0, name.size() - 1)] = statement_.steps.size();
      return;
    }
    if (name == ".reg") {
      read_word();
      do {
        declare(read_word(), 0);
      } while (take(','));
      return;
    }
    if (name == "bra") {
      step.target = read_word();
    } else {
      step.instruction = {name, action_of(name)};
      for (bool has_more = peek() != ';'; has_more; has_more = take(',')) {
        read_operand(step.instruction.operands.emplace_back());
      }
    }
    statement_.steps.push_back(step);
  }

  const char *next_;
  Statement statement_;
  std::map<std::string, Term> terms_ = {{"_", {.slot = 1}}};
  unsigned slots_ = first_operand;
};

}  // namespace

const Statement *decode(const char *text, const char *constraints) {
  static std::deque<Statement> statements;
  return &statements.emplace_back(Decoder(text, constraints).read());
}

void execute(const Statement *statement, ...) {
  std::array<Word, most_slots> slots;
  slots[0] = 0;
  va_list operands;
  va_start(operands, statement);
  for (unsigned operand = 0; operand < statement->operands; ++operand) {
    slots[first_operand + operand] = va_arg(operands, Word);
  }
  va_end(operands);

  ThreadState &thread = this_thread();
  for (size_t next = 0; next < statement->steps.size();) {
    const auto &[instruction, guard, is_negated, target] = statement->steps[next++];
    if (guard && (slots[*guard] != 0) == is_negated) {
      continue;
    }
    if (instruction.action == nullptr) {
      next = statement->labels.at(target);
      continue;
    }
    thread.doing = instruction.name.c_str();
    Call call(instruction, slots.data());
    instruction.action(call);
  }
  thread.doing = nullptr;
}

void with_warp(Call &call, void (*action)(Lanes lanes)) {
  const Meeting *meeting = meet(~0U, reinterpret_cast<Word>(&call));
  if (call.is_done) {
    return;
  }
  if (meeting->present != ~0U) {
    report("a warp lacks some of its lanes");
  }
  std::array<Call *, warp_size> lanes;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    lanes[lane] = reinterpret_cast<Call *>(meeting->values[lane]);
    if (lanes[lane] == nullptr || &lanes[lane]->instruction != &call.instruction) {
      report("the lanes of a warp are at different instructions");
    }
    lanes[lane]->is_done = true;
  }
  action(lanes);
}

}  // namespace shim
