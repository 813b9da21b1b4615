#pragma once

#include <string>

namespace frit {

// NVIDIA's run-time compiler, opened when it is first needed.
class Nvrtc {
 public:
  struct Code {
    std::string ptx;
    std::string cubin;
  };

  // Throws an Error that says how to get the library, if there is none.
  Nvrtc();

  std::string identity() const;
  Code compile(const std::string &source, const std::string &architecture) const;

 private:
  template <typename... Arguments>
  int call(const std::string &function, Arguments... arguments) const;
  std::string fetch(void *program, const std::string &what) const;

  void *library_ = nullptr;
  std::string version_;
};

}  // namespace frit
