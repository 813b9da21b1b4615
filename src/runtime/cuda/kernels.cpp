#include "runtime/cuda/kernels.h"

namespace frit::runtime::cuda {

Kernels::Kernels(const Program &program) {
  for (const Kernel &kernel : program.kernels) {
    Handle module = nullptr;
    check(driver().load_module(&module, kernel.code),
          "load a kernel, which needs a driver as new as the CUDA release that compiled it");
    modules_.emplace_back(module, driver().unload_module);

    KernelNode node{.threads = kernel.threads, .shared_bytes = kernel.shared_bytes};
    check(driver().get_function(&node.function, module, kernel.symbol.c_str()), "find a kernel");
    if (kernel.shared_bytes > 0) {
      check(driver().set_function_attribute(node.function, attribute_max_dynamic_shared_bytes,
                                            static_cast<int>(kernel.shared_bytes)),
            join("give ", kernel.symbol, " ", kernel.shared_bytes, " bytes of shared memory")
                .c_str());
    }
    nodes_.push_back(node);
  }
}

KernelNode NodeWriter::write(const Job &job, const Launch &launch) {
  symbols_.clear();
  for (const Expression symbol : launch.symbols) {
    symbols_.push_back(static_cast<int32_t>(job.values[symbol]));
  }
  parameters_.clear();
  for (void *&pointer : job.pointers_of(launch)) {
    parameters_.push_back(static_cast<void *>(&pointer));
  }
  for (int32_t &symbol : symbols_) {
    parameters_.push_back(&symbol);
  }
  parameters_.push_back(static_cast<void *>(&fault_word_));

  KernelNode node = kernels_[launch.kernel];
  node.blocks = {static_cast<unsigned>(job.values[launch.blocks]), 1, 1};
  node.parameters = parameters_.data();
  return node;
}

}  // namespace frit::runtime::cuda
