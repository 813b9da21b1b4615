#pragma once

#include <deque>
#include <span>
#include <vector>

#include "runtime/device.h"

namespace frit::runtime::cuda {

// Copies of jobs, which outlive the values and pointers that they were made from.
class JobList {
 public:
  std::span<const Job> jobs() const { return jobs_; }
  size_t launches() const { return launches_; }

  void add(const Job &job) {
    Copy &copy = jobs_.size() < copies_.size() ? copies_[jobs_.size()] : copies_.emplace_back();
    copy.values = job.values;
    copy.pointers.assign(job.pointers.begin(), job.pointers.end());
    jobs_.push_back({job.commands, copy.values, copy.pointers, job.step});
    if (job.transfer != nullptr) {
      copy.transfer = *job.transfer;
      jobs_.back().transfer = &copy.transfer;
    }
    launches_ += job.commands.size();
  }

  void clear() {
    jobs_.clear();
    launches_ = 0;
  }

 private:
  struct Copy {
    Values values;
    std::vector<void *> pointers;
    TransportCall transfer;
  };

  std::deque<Copy> copies_;  // which keep their memory for the next jobs
  std::vector<Job> jobs_;
  size_t launches_ = 0;
};

}  // namespace frit::runtime::cuda
