#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "worker.h"

namespace bench {

/// A worker, as the driver sees it. It is stopped between requests, so that its idle threads cannot
/// spin on the cores that the other side is being timed on. One that crashes fails that request
/// only.
class WorkerProcess {
 public:
  /// `setting` is the program's one argument: the factor of its steps' batches, or a sweep's seed.
  WorkerProcess(std::string label, std::filesystem::path program, int setting);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  struct Offer {
    std::string name;
    std::string variant;
    int64_t number;
  };

  const std::string& label() const { return label_; }
  const std::vector<Offer>& offers() const { return offers_; }

  /// Sets a workload up, and returns its result.
  std::vector<double> prepare(const Offer& offer) { return numbers("prepare", offer.number); }
  /// The seconds that each of `count` runs of the prepared workload takes.
  double time(int64_t count) { return numbers("time", count).at(0) / static_cast<double>(count); }
  /// That of one run of the prepared workload.
  Work work() {
    const std::vector<double> both = numbers("work", 0);
    return {both.at(0), both.at(1)};
  }
  /// In a new process, which holds nothing of earlier work.
  double peak_bytes(const Offer& offer) {
    end();
    start();
    return numbers("peak", offer.number).at(0);
  }

 private:
  void start();
  void end();
  std::vector<std::string> ask(const char* request, int64_t number);
  std::vector<double> numbers(const char* request, int64_t number);

  std::string label_;
  std::filesystem::path program_;
  std::string argument_;
  pid_t pid_ = 0;
  FILE* requests_ = nullptr;
  FILE* replies_ = nullptr;
  std::vector<Offer> offers_;
};

}  // namespace bench
