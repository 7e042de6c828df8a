#include "table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

namespace bench {
namespace {

/// On a shared machine a ratio varies by about a fifth.
constexpr double kLeastKept = 0.75;
constexpr double kLongSeconds = 20e-6;

std::string duration(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.1f} ns", seconds * 1e9);
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.2f} ms", seconds * 1e3);
}

}  // namespace

Ratios read_ratios(const std::string& path) try {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  const nlohmann::json run = nlohmann::json::parse(file);
  Ratios ratios;
  for (const nlohmann::json& row : run.at("benchmarks")) {
    const std::string name = row.at("name");
    if (row.contains("ratio")) ratios[name.substr(0, name.find("/iterations"))] = row.at("ratio");
  }
  return ratios;
} catch (const nlohmann::json::exception& error) {
  throw std::runtime_error(path + " is not what --json writes: " + error.what());
}

bool Table::ReportContext(const Context& /*context*/) {
  fmt::print("{}\n{:>11}{:>11}{:>9}  {}\n", machine_, "Keen", "peer", "ratio",
             "workload, and the peer");
  return true;
}

void Table::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    fmt::print("{}\n", run.skipped != 0
                           ? "FAILED " + run.run_name.function_name + ": " + run.skip_message
                           : figures(run));
    std::fflush(stdout);
    failed_ = failed_ || run.skipped != 0;
  }
}

std::string Table::figures(const Run& run) {
  const auto counter = [&](const char* name) { return run.counters.at(name).value; };
  const std::string& name = run.run_name.function_name;
  const double ratio = ratios_.emplace_back(counter("ratio"));
  if (counter("peer_seconds") >= kLongSeconds) long_ratios_.push_back(ratio);
  std::string text =
      fmt::format("{:>11}{:>11}{:>8.2f}x  {:<24} {}", duration(counter("keen_seconds")),
                  duration(counter("peer_seconds")), ratio, name, run.report_label);
  if (run.counters.contains("share")) {
    const bool is_arithmetic = run.counters.contains("limit_flops");
    text += fmt::format("; {:.0f}% of {:.0f} {}", 100 * counter("share"),
                        counter(is_arithmetic ? "limit_flops" : "limit_bytes") / 1e9,
                        is_arithmetic ? "GFLOP/s" : "GB/s");
  }
  if (run.counters.contains("keen_peak_bytes")) {
    text += fmt::format("; peak {:.2f} MB against {:.2f} MB", counter("keen_peak_bytes") / 1e6,
                        counter("peer_peak_bytes") / 1e6);
  }
  const auto saved = saved_.find(name);
  if (saved == saved_.end()) return text;
  const bool has_regressed = ratio < kLeastKept * saved->second;
  failed_ = failed_ || has_regressed;
  return text + fmt::format("; was {:.2f}x{}", saved->second, has_regressed ? ": REGRESSED" : "");
}

void Table::print_summary() const {
  if (long_ratios_.empty()) return;
  double logarithms = 0;
  for (const double ratio : long_ratios_) logarithms += std::log(ratio);
  fmt::print(
      "The geometric mean is {:.2f}x over the {} cases where the peer takes {} or more. Of all {} "
      "that were timed, {} are under 0.8x, and the least is {:.2f}x.\n",
      std::exp(logarithms / static_cast<double>(long_ratios_.size())), long_ratios_.size(),
      duration(kLongSeconds), ratios_.size(),
      std::ranges::count_if(ratios_, [](double ratio) { return ratio < 0.8; }),
      std::ranges::min(ratios_));
}

}  // namespace bench
