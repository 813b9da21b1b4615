// The reader of `.npy` files.

#include "formats/npy.h"

#include "target.h"

void frit::fuzz::check(std::string_view input) {
  const std::filesystem::path file = saved(input, "array.npy");
  if (const auto tensor = accepted([&] { return read_npy(file); })) {
    std::filesystem::remove(file);
    write_npy(file, *tensor);
    require(read_npy(file, tensor->type()) == *tensor,
            "an array changed when it was written and read");
  }
}
