// The import of ONNX files.

#include "frontend/onnx.h"

#include "ir/text.h"
#include "target.h"

void frit::fuzz::check(std::string_view input) {
  [[maybe_unused]] static const auto external_data = saved(std::string(256, '\1'), "data.bin");
  const std::filesystem::path file = saved(input, "model.onnx");
  const auto model = accepted([&] {
    Builder builder;
    const std::map<std::string, Range> dims = {{"n", {1, 8}}, {"open", {0, Range::unbounded}}};
    for (const auto &[name, array] : import_onnx_into(builder, file, dims, {}).arrays) {
      builder.output(name, array);
    }
    return builder.finish();
  });
  if (model) {
    parse_model(text_of(*model));
  }
}
