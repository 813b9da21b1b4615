// Generates text greedily from the folder that export.py wrote.
//
//   generate FOLDER COUNT < PROMPT
//
// PROMPT is token numbers. The text goes to stdout, and its tokens' numbers to stderr.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "chat.h"

namespace {

constexpr std::string_view end_of_answer = "<|im_end|>";

const frit_api &api() {
  return *chat_api(FRIT_API_VERSION);
}

template <typename Function, typename... Arguments>
void checked(Function function, Arguments... arguments) {
  frit_error error;
  if (function(arguments..., &error) != FRIT_OK) {
    throw std::runtime_error(error.message);
  }
}

// The key-value cache is this object's, so that each of several could share one model.
class Conversation {
 public:
  Conversation(const frit_model *model, size_t vocabulary)
      : context_(nullptr, api().destroy_context),
        cache_(api().state_bytes(model)),
        scores_(vocabulary) {
    frit_context *context = nullptr;
    checked(api().create_context, model, nullptr, &context);
    context_.reset(context);
    checked(api().reset_state, model, cache_.data(), nullptr);
  }

  // Reads any number of tokens, and returns the likeliest to follow them.
  int64_t next_after(std::vector<int64_t> tokens) {
    std::vector<int64_t> positions(tokens.size());
    std::iota(positions.begin(), positions.end(), length_);
    int64_t count = std::ssize(tokens);
    const uint64_t bytes = count * sizeof(int64_t);

    frit_tensor inputs[CHAT_MAIN_INPUTS];
    inputs[CHAT_MAIN_INPUT_TOKENS] = {tokens.data(), bytes, &count, 1, FRIT_I64};
    inputs[CHAT_MAIN_INPUT_POSITIONS] = {positions.data(), bytes, &count, 1, FRIT_I64};
    frit_tensor output = {.data = scores_.data(), .capacity = scores_.size() * sizeof(float)};
    const frit_call call = {.size = sizeof call,
                            .entry = CHAT_ENTRY_MAIN,
                            .input_count = CHAT_MAIN_INPUTS,
                            .output_count = CHAT_MAIN_OUTPUTS,
                            .inputs = inputs,
                            .outputs = &output,
                            .state = cache_.data()};
    checked(api().run, context_.get(), &call);
    length_ += count;
    return std::ranges::max_element(scores_) - scores_.begin();
  }

 private:
  std::unique_ptr<frit_context, void (*)(frit_context *)> context_;
  std::vector<char> cache_;
  std::vector<float> scores_;
  int64_t length_ = 0;
};

std::vector<std::string> read_vocabulary(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::runtime_error("cannot read " + path);
  }
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) {
    words.push_back(word);
  }
  return words;
}

void generate(const std::string &folder, int count) {
  const std::vector<std::string> words = read_vocabulary(folder + "/vocabulary.bin");
  const std::string path = folder + "/weights.safetensors";
  const frit_weights weights = {.size = sizeof weights, .path = path.c_str()};
  frit_model *loaded = nullptr;
  checked(api().load, &weights, &loaded);
  const std::unique_ptr<frit_model, void (*)(frit_model *)> model(loaded, api().unload);

  Conversation conversation(model.get(), words.size());
  std::vector<int64_t> unread(std::istream_iterator<int64_t>(std::cin), {});
  std::string numbers;
  for (int step = 0; step < count; ++step) {
    const int64_t token = conversation.next_after(unread);
    if (words[token] == end_of_answer) {
      break;
    }
    std::cout << words[token] << std::flush;
    numbers += std::to_string(token) + " ";
    unread = {token};
  }
  std::cout << '\n' << std::flush;
  std::cerr << numbers << '\n';
}

}  // namespace

int main(int count, char **arguments) {
  if (count != 3) {
    std::cerr << "usage: generate FOLDER COUNT < PROMPT\n";
    return 2;
  }
  try {
    generate(arguments[1], std::stoi(arguments[2]));
  } catch (const std::exception &error) {
    std::cerr << "generate: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
