#pragma once

#include "frit/runtime.h"
#include "runtime/support/failure.h"

namespace frit::host {

// Calls a function of an artifact's, and throws the error that it reports.
template <typename Function, typename... Arguments>
void checked(Function function, Arguments... arguments) {
  frit_error error;
  if (function(arguments..., &error) != FRIT_OK) {
    throw runtime::Failure(error.status, static_cast<const char *>(error.message));
  }
}

}  // namespace frit::host
