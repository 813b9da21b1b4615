#include "driver/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace frit {
namespace {

constexpr size_t bar_width = 30;
constexpr const char *wipe_line = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar(std::string title, size_t total)
    : title_(std::move(title)), total_(total), shown_(total > 0 && isatty(STDERR_FILENO) != 0) {
  draw();
}

ProgressBar::~ProgressBar() {
  wipe();
}

void ProgressBar::wipe() {
  if (std::exchange(shown_, false)) {
    std::fputs(wipe_line, stderr);
  }
}

void ProgressBar::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
  draw();
}

void ProgressBar::advance_to(size_t done) {
  const std::scoped_lock lock(mutex_);
  done_ = std::min(done, total_);
  draw();
}

void ProgressBar::draw() const {
  if (shown_) {
    fmt::print(stderr, "{}{} [{:<{}}] {}/{}", wipe_line, title_,
               std::string(bar_width * done_ / total_, '#'), bar_width, done_, total_);
  }
}

}  // namespace frit
