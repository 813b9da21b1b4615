#include "runtime/cuda/kernels.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/cuda/cublas.h"
#include "runtime/cuda/tensor_map.h"

namespace frit::runtime::cuda {
namespace {

constexpr unsigned any_blocks = std::numeric_limits<unsigned>::max();

KernelNode find_function(Handle module, const Function &function, int ordinal) {
  const unsigned most_blocks = function.resident == 0
                                   ? any_blocks
                                   : function.resident * (count_multiprocessors(ordinal) / 2 * 2);
  KernelNode node{.blocks = {most_blocks, 1, 1},
                  .threads = function.threads,
                  .shared_bytes = function.shared_bytes};
  check(driver().get_function(&node.function, module, function.symbol.c_str()), "find a kernel");
  if (function.shared_bytes > 0) {
    check(driver().set_function_attribute(node.function, attribute_max_dynamic_shared_bytes,
                                          static_cast<int>(function.shared_bytes)),
          join("give ", function.symbol, " ", function.shared_bytes, " bytes of shared memory")
              .c_str());
  }
  return node;
}

}  // namespace

Owned create_event() {
  Handle event = nullptr;
  check(driver().create_event(&event, event_without_timing), "create an event");
  return {event, driver().destroy_event};
}

Owned create_stream() {
  Handle stream = nullptr;
  check(driver().create_stream(&stream, stream_non_blocking), "create a stream");
  return {stream, driver().destroy_stream};
}

Owned create_mapped_word() {
  void *word = nullptr;
  check(driver().allocate_host(&word, sizeof(int), host_memory_mapped), "allocate pinned memory");
  *static_cast<int *>(word) = 0;
  return {word, driver().free_host};
}

Address address_on_device(void *host) {
  Address address = nullptr;
  check(driver().get_host_address(&address, host, 0), "map pinned memory");
  return address;
}

Kernels::Kernels(const Program &program, int ordinal) : use_library_(program.has_extern_calls) {
  if (use_library_) {
    cublas::functions();  // A model that could not be called is refused when it loads.
  }
  for (const Kernel &kernel : program.kernels) {
    Handle module = nullptr;
    check(driver().load_module(&module, kernel.code),
          "load a kernel, which needs a driver as new as the CUDA release that compiled it");
    modules_.emplace_back(module, driver().unload_module);
    nodes_.emplace_back();
    multi_tensor_words_.push_back(kernel.functions.at(0).multi_tensor_words);
    for (const Function &function : kernel.functions) {
      nodes_.back().push_back(find_function(module, function, ordinal));
      uses_pdl_ = function.uses_pdl;
    }
  }
}

size_t variant_of(const Job &job, const Command &command) {
  const auto is_aligned = [&](size_t argument) {
    return reinterpret_cast<uintptr_t>(job.pointers_of(command)[argument]) % 16 == 0;
  };
  const auto suits = [&](const KernelVariant &variant) {
    return job.values[variant.slack] >= 0 && std::ranges::all_of(variant.aligned, is_aligned);
  };
  const std::vector<KernelVariant> &variants = command.launch().variants;
  return std::find_if(variants.begin(), variants.end() - 1, suits) - variants.begin();
}

// A multiprocessor must be idle to move the line between its shared memory and its cache. So
// kernels overlap best if they agree on it.
void NodeWriter::share_out_memory(const Job &job) const {
  if (!uses_pdl()) {
    return;
  }
  const auto node_of = [&](const Command &command) {
    return kernels_.function(command.launch().kernel, variant_of(job, command));
  };
  // Blocks that stay and stream have as many loads in flight as the cache holds. This share leaves
  // enough to keep memory busy, and no more for a kernel's few urgent loads to queue behind.
  constexpr unsigned beside_streams = 58;
  unsigned least = 0;
  unsigned largest = 0;
  for (const Command &command : job.commands) {
    least = node_of(command).blocks[0] == any_blocks ? least : beside_streams;
    largest = std::max(largest, node_of(command).shared_bytes);
  }
  // Room for two of the largest blocks, or for four small ones. Each takes 1 KB more, of 228 KB.
  const unsigned one = (largest + 1024) * 100 / (228 * 1024) + 1;
  const unsigned percent = std::clamp(2 * one, std::max(least, std::min(4 * one, 50U)), 100U);
  for (const Command &command : job.commands) {
    check(driver().set_function_attribute(node_of(command).function, attribute_shared_percent,
                                          static_cast<int>(percent)),
          "share out a multiprocessor's memory");
  }
}

KernelNode NodeWriter::write(const Job &job, const Command &command) {
  std::span<const Job> jobs(&job, 1);
  return write(jobs, command);
}

KernelNode NodeWriter::write(std::span<const Job> &jobs, const Command &command) {
  const size_t words = kernels_.multi_tensor_words(command.launch().kernel);
  if (words == 0) {
    return write_call(std::exchange(jobs, jobs.subspan(1)).front(), command);
  }
  const size_t count =
      std::min(jobs.size(), words / (command.argument_count + command.launch().symbols.size() + 2));
  list_.assign(1, static_cast<int64_t>(count));
  int64_t blocks = 0;
  for (const Job &job : std::exchange(jobs, jobs.subspan(count)).first(count)) {
    list_.push_back(blocks);
    for (void *pointer : job.pointers_of(command)) {
      list_.push_back(reinterpret_cast<int64_t>(pointer));
    }
    for (const Expression symbol : command.launch().symbols) {
      list_.push_back(job.values[symbol]);
    }
    list_.push_back(reinterpret_cast<int64_t>(fault_word_));
    blocks += job.values[command.launch().variants[0].blocks];
  }
  list_.resize(1 + words);
  parameters_.assign(1, list_.data());

  KernelNode node = kernels_.function(command.launch().kernel, 0);
  node.blocks[0] = static_cast<unsigned>(blocks);
  node.parameters = parameters_.data();
  return node;
}

KernelNode NodeWriter::write_call(const Job &job, const Command &command) {
  symbols_.clear();
  for (const Expression symbol : command.launch().symbols) {
    symbols_.push_back(static_cast<int32_t>(job.values[symbol]));
  }
  parameters_.clear();
  for (void *&pointer : job.pointers_of(command)) {
    parameters_.push_back(static_cast<void *>(&pointer));
  }
  for (int32_t &symbol : symbols_) {
    parameters_.push_back(&symbol);
  }
  parameters_.push_back(static_cast<void *>(&fault_word_));

  const size_t index = variant_of(job, command);
  const KernelVariant &variant = command.launch().variants[index];
  maps_.clear();
  for (const TensorMap &map : variant.maps) {
    maps_.push_back(encode(map, job.values, job.pointers_of(command)[map.input]));
  }
  for (EncodedMap &map : maps_) {
    parameters_.push_back(&map);
  }

  KernelNode node = kernels_.function(command.launch().kernel, index);
  node.blocks[0] = std::min(node.blocks[0], static_cast<unsigned>(job.values[variant.blocks]));
  node.parameters = parameters_.data();
  return node;
}

}  // namespace frit::runtime::cuda
