#include "worker.h"

#include <malloc.h>

#include <chrono>
#include <iomanip>
#include <iostream>
#include <random>

namespace bench {

std::vector<float> random_values(int64_t count, uint32_t seed, float scale) {
  std::mt19937 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) value = (static_cast<float>(generator() >> 8) * 0x1p-23F - 1) * scale;
  return values;
}

int serve(const Side& side) {
  // Otherwise glibc hands large blocks back to the kernel, and a step pays for its page faults.
  mallopt(M_MMAP_MAX, 0);                // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);  // NOLINT(concurrency-mt-unsafe)

  Instance instance;
  std::string request;
  int64_t number = 0;
  std::cout << std::setprecision(9);
  while (std::cin >> request >> number) {
    if (request != "time" && request != "work") instance = {};
    if (request == "list") {
      for (const Workload& each : side.workloads)
        std::cout << each.name << ' ' << each.variant << ' ';
    } else if (request == "prepare") {
      instance = side.workloads.at(number).make();
      // A prime step samples all the rows and columns of a large result.
      const std::vector<float> values = instance.result();
      const size_t step = values.size() > 4096 ? 251 : 1;
      for (size_t i = 0; i < values.size(); i += step) std::cout << values[i] << ' ';
    } else if (request == "time") {
      const auto start = std::chrono::steady_clock::now();
      instance.run(number);
      std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    } else if (request == "work") {
      const Work work = side.count_work ? side.count_work([&] { instance.run(1); }) : instance.work;
      std::cout << work.flops << ' ' << work.bytes;
    } else if (request == "peak") {
      std::cout << side.peak_bytes([&] { side.workloads.at(number).make().run(3); });
    }
    std::cout << '\n' << std::flush;
  }
  return 0;
}

}  // namespace bench
