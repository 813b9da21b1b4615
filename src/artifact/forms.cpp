#include "artifact/forms.h"

#include <utility>

#include "ir/text.h"
#include "system/files.h"

namespace frit {

Forms::Forms(const std::filesystem::path &kernel_folder, std::map<std::string, Range> symbols)
    : forms_(Json::parse(read_file(kernel_folder / "launch.json"))), symbols_(std::move(symbols)) {}

Forms::Json Forms::write_functions() const {
  Json functions = Json::array();
  for (const Json &form : forms_) {
    Json &function = functions.emplace_back();
    for (const char *key :
         {"symbol", "threads", "shared_bytes", "resident", "overlaps", "list_words"}) {
      function[key] = form.at(key);
    }
  }
  return functions;
}

Forms::Json Forms::write_grids(Steps &steps) const {
  const auto value_of = [&](const Json &dim) {
    return steps.value_of(parse_dim(dim.get<std::string>(), symbols_));
  };
  Json grids = Json::array();
  for (const Json &form : forms_) {
    Json maps = form.at("maps");
    for (Json &map : maps) {
      map["offset"] = value_of(map["offset"]);
      for (const char *key : {"extents", "strides"}) {
        for (Json &dim : map[key]) {
          dim = value_of(dim);
        }
      }
    }
    grids.push_back({{"blocks", value_of(form.at("blocks"))},
                     {"slack", value_of(form.at("slack"))},
                     {"aligned", form.at("aligned")},
                     {"maps", maps}});
  }
  return grids;
}

}  // namespace frit
