#include "driver/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace frit {
namespace {

constexpr size_t bar_width = 30;
constexpr const char *wipe_line = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar(size_t total)
    : total_(total), shown_(total > 0 && isatty(STDERR_FILENO) != 0) {
  draw();
}

ProgressBar::~ProgressBar() {
  if (shown_) {
    std::fputs(wipe_line, stderr);
  }
}

void ProgressBar::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
  draw();
}

void ProgressBar::draw() const {
  if (shown_) {
    fmt::print(stderr, "{}Building kernels [{:<{}}] {}/{}", wipe_line,
               std::string(bar_width * done_ / total_, '#'), bar_width, done_, total_);
  }
}

}  // namespace frit
