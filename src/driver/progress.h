#pragma once

#include <cstddef>
#include <mutex>
#include <string>

namespace frit {

// A bar on stderr, if that is a terminal, which is wiped when this is destroyed. Any thread may
// advance it.
class ProgressBar {
 public:
  ProgressBar(std::string title, size_t total);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void advance();
  void advance_to(size_t done);
  void wipe();

 private:
  void draw() const;

  std::string title_;
  size_t total_;
  size_t done_ = 0;
  bool shown_;
  std::mutex mutex_;
};

}  // namespace frit
