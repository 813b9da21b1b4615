#include "codegen/generator_call.h"

#include "ir/error.h"

namespace frit {

GeneratorCall::GeneratorCall(const std::string &name,
                             const std::map<std::string, std::string> &parameters) {
  // An algorithm is the same for every target, so it is shown none in particular.
  const Halide::GeneratorContext context(Halide::Target("x86-64-linux"));
  generator_ = Halide::Internal::GeneratorRegistry::create(name, context);
  if (!generator_) {
    fail("there is no generator '{}'", name);
  }
  for (const auto &[parameter, value] : parameters) {
    set(parameter, value);
  }
}

GeneratorCall &GeneratorCall::set(const std::string &parameter, const std::string &value) {
  generator_->set_generatorparam_value(parameter, value);
  return *this;
}

GeneratorCall &GeneratorCall::bind(const std::string &input, const Func &func) {
  generator_->bind_input(input, std::vector{func});
  return *this;
}

GeneratorCall &GeneratorCall::bind(const std::string &input, const Expr &value) {
  return bind(input, std::vector{value});
}

GeneratorCall &GeneratorCall::bind(const std::string &input, const std::vector<Expr> &values) {
  generator_->bind_input(input, values);
  return *this;
}

Func GeneratorCall::result() {
  generator_->build_pipeline();
  return generator_->output_func("result").at(0);
}

}  // namespace frit
