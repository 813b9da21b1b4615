#pragma once

#include <cstddef>
#include <mutex>

namespace frit {

// A bar on stderr, if that is a terminal, which is wiped when this is destroyed. Any thread may
// advance it.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void advance();

 private:
  void draw() const;

  size_t total_;
  size_t done_ = 0;
  bool shown_;
  std::mutex mutex_;
};

}  // namespace frit
