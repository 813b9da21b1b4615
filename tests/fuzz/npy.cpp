// The reader of `.npy` files.

#include "formats/npy.h"

#include "target.h"

void frit::fuzz::check(std::string_view input) {
  const std::filesystem::path file = saved(input, "array.npy");
  if (const auto tensor = accepted([&] { return read_npy(file); })) {
    std::filesystem::remove(file);
    write_npy(file, *tensor);
    // The two floats of 8 bits are written alike.
    require(read_npy(file) == *tensor || tensor->type() == ElementType::f8e5m2,
            "an array changed when it was written and read");
  }
}
