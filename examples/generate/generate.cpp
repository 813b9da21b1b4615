// Generates text greedily from the folder that export.py wrote.
//
//   generate FOLDER COUNT < PROMPT
//
// PROMPT is token numbers. The text goes to stdout, and its tokens' numbers to stderr.

#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "chat.h"

namespace {

constexpr std::string_view end_of_answer = "<|im_end|>";
constexpr size_t page_tokens = 16;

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

template <typename Element, size_t rank>
frit_tensor tensor_of(std::span<Element> values, int64_t (&shape)[rank], frit_type type) {
  return {values.data(), values.size_bytes(), shape, rank, type};
}

// It has the cache to itself, so its pages are simply the first ones.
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
  int64_t next_after(std::span<int64_t> tokens) {
    int64_t start = length_;
    std::vector<int32_t> pages((start + tokens.size() + page_tokens - 1) / page_tokens);
    std::iota(pages.begin(), pages.end(), 0);
    int64_t tokens_shape[] = {1, std::ssize(tokens)};
    int64_t starts_shape[] = {1};
    int64_t table_shape[] = {1, std::ssize(pages)};

    // The two entries have the same inputs and outputs.
    frit_tensor inputs[CHAT_PROMPT_INPUTS];
    inputs[CHAT_PROMPT_INPUT_TOKENS] = tensor_of(tokens, tokens_shape, FRIT_I64);
    inputs[CHAT_PROMPT_INPUT_STARTS] = tensor_of(std::span(&start, 1), starts_shape, FRIT_I64);
    inputs[CHAT_PROMPT_INPUT_TABLE] = tensor_of(std::span(pages), table_shape, FRIT_I32);
    int64_t best = 0;
    frit_tensor outputs[CHAT_PROMPT_OUTPUTS];
    outputs[CHAT_PROMPT_OUTPUT_SCORES] = {scores_.data(), scores_.size() * sizeof(float)};
    outputs[CHAT_PROMPT_OUTPUT_BEST] = {&best, sizeof best};
    outputs[CHAT_PROMPT_OUTPUT_ENDS] = {&length_, sizeof length_};
    const uint32_t entry = tokens.size() == 1 ? CHAT_ENTRY_TOKEN : CHAT_ENTRY_PROMPT;
    const frit_call call = {.size = sizeof call,
                            .entry = entry,
                            .input_count = CHAT_PROMPT_INPUTS,
                            .output_count = CHAT_PROMPT_OUTPUTS,
                            .inputs = inputs,
                            .outputs = outputs,
                            .state = cache_.data()};
    checked(api().run, context_.get(), &call);
    return best;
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
