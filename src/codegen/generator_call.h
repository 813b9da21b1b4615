#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <vector>

#include "generators/axes.h"

namespace frit {

// One use of a registered generator: set its parameters, bind its inputs, and take its "result".
class GeneratorCall {
 public:
  explicit GeneratorCall(const std::string &name,
                         const std::map<std::string, std::string> &parameters = {});

  GeneratorCall &set(const std::string &parameter, const std::string &value);
  GeneratorCall &bind(const std::string &input, const Func &func);
  GeneratorCall &bind(const std::string &input, const Expr &value);
  GeneratorCall &bind(const std::string &input, const std::vector<Expr> &values);

  Func result();

 private:
  Halide::Internal::AbstractGeneratorPtr generator_;
};

}  // namespace frit
