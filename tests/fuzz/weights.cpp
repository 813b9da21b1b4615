// The reader of safetensors, which both the runtime and the compiler load weights with.

#include "formats/safetensors.h"
#include "runtime/support/failure.h"
#include "runtime/support/safetensors.h"
#include "target.h"

void frit::fuzz::check(std::string_view input) {
  // From memory first, where the sanitizer sees a read past the end.
  const runtime::ByteSource source(std::as_bytes(std::span(input)), "the input");
  try {
    for (const auto &[name, tensor] : runtime::index_safetensors(source)) {
      source.text(tensor.offset, tensor.bytes);
    }
  } catch (const runtime::Failure &) {
    return;
  }
  const std::filesystem::path file = saved(input, "weights.safetensors");
  if (const auto tensors = accepted([&] { return read_safetensors(file); })) {
    std::filesystem::remove(file);
    write_safetensors(file, *tensors);
    require(read_safetensors(file) == *tensors, "weights changed when they were written and read");
  }
}
