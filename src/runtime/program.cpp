#include "runtime/program.h"

#include "runtime/support/json_document.h"
#include "schema/program_json.h"

namespace frit::runtime {

Program read_program(const frit_image_variant &variant) {
  auto program = JsonDocument(variant.program).root().get<Program>();
  program.constants = variant.constants;
  for (size_t index = 0; index < program.kernels.size(); ++index) {
    program.kernels[index].code = variant.kernels[index];
  }
  return program;
}

}  // namespace frit::runtime
