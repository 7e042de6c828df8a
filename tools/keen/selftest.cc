#include "tools/keen/selftest.h"

#include <fmt/ranges.h>
#include <keen/ops/gpu/kernel.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <stdexcept>

#include "tools/keen/devices.h"
#include "tools/keen/last_words.h"
#include "tools/keen/trial.h"

namespace keen::tool {
namespace {

using test::Sample;
using test::table;

/// A sample, by its number in the table, in one dtype.
struct Pair {
  size_t number;
  Dtype dtype;
};

std::vector<Dtype> dtypes_named(const std::vector<std::string>& names) {
  const std::vector<Dtype> all{kFloat32, kFloat64, kFloat16, kBFloat16, kInt64,
                               kInt32,   kInt16,   kInt8,    kUInt8,    kBool};
  std::vector<Dtype> named;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, [](Dtype dtype) { return to_string(dtype); });
    if (found == all.end())
      throw std::runtime_error(
          fmt::format("--dtypes: \"{}\" is none of {}", name, fmt::join(all, ",")));
    named.push_back(*found);
  }
  return names.empty() ? all : named;
}

std::regex pattern_of(const std::string& filter) {
  try {
    return std::regex(filter);
  } catch (const std::regex_error& error) {
    throw std::runtime_error(fmt::format("--filter: cannot read \"{}\": {}", filter, error.what()));
  }
}

bool matches(size_t number, const std::regex& pattern) {
  const std::string& name = table()[number].name;
  std::istringstream words(fmt::format("{} #{}", name, number));
  for (std::string word; words >> word;) {
    if (std::regex_search(word, pattern)) return true;
  }
  return std::regex_search(name, pattern);
}

std::vector<Pair> select_pairs(const SelftestOptions& options) {
  const auto [part, parts] = options.part;
  if (part < 1 || part > parts)
    throw std::runtime_error(fmt::format("--part: there is no part {} of {}", part, parts));
  const std::regex pattern = pattern_of(options.filter);
  const std::vector<Dtype> dtypes = dtypes_named(options.dtypes);
  std::mt19937 chance(options.seed);
  std::vector<Pair> pairs;
  for (size_t number = 0; number < table().size(); ++number) {
    if (!matches(number, pattern)) continue;
    for (const Dtype dtype : dtypes) {
      const bool is_drawn = static_cast<double>(chance()) * 0x1p-32 < options.share;
      if (is_drawn && !cases_of(table()[number], dtype).empty()) pairs.push_back({number, dtype});
    }
  }
  if (pairs.empty()) throw std::runtime_error("no sample matches --filter, --dtypes and --share");
  // Neighbours share kernels, so parts that run at once seldom compile the same one.
  return {pairs.begin() + std::ssize(pairs) * (part - 1) / parts,
          pairs.begin() + std::ssize(pairs) * part / parts};
}

class Run {
 public:
  explicit Run(const SelftestOptions& options)
      : options_(options), stream_(Device(options.device)) {}

  /// Stops at the pair's first failure, which the other cases would mostly repeat. Returns whether
  /// the device still works.
  bool check(const Pair& pair) {
    const Sample& sample = table()[pair.number];
    ++pairs_;
    for (const Case& c : cases_of(sample, pair.dtype)) {
      const test::Tensors inputs = inputs_of(sample, c);
      const std::string ticket = ticket_of(pair, describe(c, inputs));
      set_last_words("\nENDED BY A SIGNAL in " + ticket);
      const Verdict verdict = run_trial(sample, c, inputs, stream_);
      set_last_words("");
      if (verdict.is_beyond_device) {
        ++left_out_;
        if (pair.dtype != kFloat64) needing_float64_.insert(sample.name);
        return true;
      }
      ++cases_;
      refusals_ += verdict.is_refusal ? 1 : 0;
      if (!verdict.fault) continue;
      ++failures_;
      fmt::print("\nFAILED {}  fault:  {}\n", ticket, *verdict.fault);
      const std::optional<std::string> death = why_dead(stream_);
      if (death) fmt::print("\nThe device no longer works, so the test ends here: {}\n", *death);
      std::fflush(stdout);
      return !death;
    }
    return true;
  }

  bool summarize(int64_t selected) const {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
    if (left_out_ > 0) {
      fmt::print(
          "\n{} has no float64, which {} pair(s) need.{}{}\n", stream_.device(), left_out_,
          needing_float64_.empty() ? "" : " In other dtypes: ", fmt::join(needing_float64_, ", "));
    }
    fmt::print(
        "\nselftest on {}: {} passed, {} failed{} ({} cases, {} of them errors on the CPU, in "
        "{:.1f} s)\n",
        stream_.device(), pairs_ - failures_ - left_out_, failures_,
        pairs_ < selected ? fmt::format(", {} not run", selected - pairs_) : "", cases_, refusals_,
        time.count());
    return failures_ == 0;
  }

 private:
  std::string ticket_of(const Pair& pair, const std::string& inputs) const {
    const Sample& sample = table()[pair.number];
    return fmt::format(
        "{} #{} in {}\n{}  inputs: {}\n"
        "  repeat: keen selftest --device {} --filter '#{}$' --dtypes {}{}\n",
        sample.name, pair.number, pair.dtype,
        sample.torch.empty() ? "" : "  sample: " + sample.torch + '\n', inputs, options_.device,
        pair.number, pair.dtype, options_.wide_indices ? " --wide-indices" : "");
  }

  const SelftestOptions& options_;
  Stream stream_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t pairs_ = 0;
  int64_t failures_ = 0;
  int64_t cases_ = 0;
  int64_t refusals_ = 0;
  int64_t left_out_ = 0;
  std::set<std::string> needing_float64_;
};

}  // namespace

bool selftest(const SelftestOptions& options) {
  if (Device(options.device).is_meta())
    throw std::runtime_error("--device: tensors on meta have no values to compare");
  const std::vector<Pair> pairs = select_pairs(options);
  // Before any driver, whose compiler may catch signals too, and passes them on to earlier
  // handlers.
  set_last_words("");
  fmt::print("{}", describe_machine());
  std::fflush(stdout);
  detail::gpu::force_wide_indices(options.wide_indices);
  Run run(options);
  for (const Pair& pair : pairs) {
    if (!run.check(pair)) break;
  }
  return run.summarize(std::ssize(pairs));
}

}  // namespace keen::tool
