#include "artifact/library_json.h"

namespace frit {

nlohmann::ordered_json write_library_call(const LibraryProduct &product, Steps &steps) {
  using Json = nlohmann::ordered_json;
  const auto write_matrix = [&](const LibraryProduct::Matrix &matrix) {
    return Json{matrix.argument, steps.value_of(matrix.offset), steps.value_of(matrix.stride),
                matrix.is_transposed};
  };
  Json json = {{"operand_type", name_of(product.operand_type)},
               {"result_type", name_of(product.result_type)},
               {"rows", steps.value_of(product.rows)},
               {"depth", steps.value_of(product.depth)},
               {"columns", steps.value_of(product.columns)},
               {"left", write_matrix(product.left)},
               {"right", write_matrix(product.right)},
               {"result", write_matrix(product.result)},
               {"slack", steps.value_of(product.slack)}};
  if (product.bias) {
    json["bias"] = write_matrix(*product.bias);
  }
  if (product.addend) {
    json["addend"] = write_matrix(*product.addend);
  }
  return json;
}

}  // namespace frit
