// Times Keen and a peer in turns, after checking that they agree, and reports the medians.

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <list>

#include "table.h"
#include "worker_process.h"

namespace bench {
namespace {

using Offer = WorkerProcess::Offer;

struct Method {
  int rounds = 15;
  double turn_seconds = 0.1;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Sums in another order round otherwise, so the bound is a fraction of the largest value.
void check_agreement(const std::string& name, const std::vector<double>& ours,
                     const std::vector<double>& theirs) {
  const double tolerance = name.find("bf16") != std::string::npos ? 4e-2 : 1e-3;
  if (ours.empty() || ours.size() != theirs.size())
    throw std::runtime_error("the results differ in size");
  double scale = 0;
  for (const double value : theirs) scale = std::max(scale, std::abs(value));
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::abs(ours[i] - theirs[i]) <= tolerance * scale) continue;
    throw std::runtime_error(
        fmt::format("result {} is {}, and the peer's is {}", i, ours[i], theirs[i]));
  }
}

/// Warms the prepared workload up, and returns how many runs fill a turn.
int64_t calibrate(WorkerProcess& worker, Method method) {
  worker.time(1);
  for (int64_t count = 1;; count *= 2) {
    const double each = worker.time(count);
    if (each * static_cast<double>(count) >= method.turn_seconds / 2)
      return std::ceil(method.turn_seconds / each);
  }
}

/// Leaves the peer's fastest variant of a workload prepared.
Offer prepare_fastest(WorkerProcess& peer, const std::string& name, const std::vector<double>& ours,
                      Method method) {
  Offer fastest{};
  double least = HUGE_VAL;
  for (const Offer& offer : peer.offers()) {
    if (offer.name != name) continue;
    check_agreement(name, ours, peer.prepare(offer));
    if (std::ranges::count(peer.offers(), name, &Offer::name) == 1) return offer;
    const int64_t count = calibrate(peer, method);
    const double seconds = median({peer.time(count), peer.time(count), peer.time(count)});
    if (seconds < least) fastest = offer;
    least = std::min(least, seconds);
  }
  peer.prepare(fastest);
  return fastest;
}

/// The least time that some work could take, by the machine's limit for it just now.
class Floor {
 public:
  Floor(WorkerProcess& limits, Work work)
      : limits_(limits), is_arithmetic_(work.flops > 0), amount_(amount_of(work)) {
    if (amount_ == 0) return;
    limits.prepare(limits.offers().at(is_arithmetic_ ? 0 : 1));
    each_ = amount_of(limits.work());
    count_ = calibrate(limits, {.turn_seconds = 0.02});
  }

  void measure() {
    if (amount_ > 0) rates_.push_back(each_ / limits_.time(count_));
  }

  void report(benchmark::State& state, double seconds) const {
    if (rates_.empty()) return;
    state.counters[is_arithmetic_ ? "limit_flops" : "limit_bytes"] = median(rates_);
    state.counters["share"] = amount_ / median(rates_) / seconds;
  }

 private:
  double amount_of(Work work) const { return is_arithmetic_ ? work.flops : work.bytes; }

  WorkerProcess& limits_;
  bool is_arithmetic_;
  double amount_;
  double each_ = 0;
  int64_t count_ = 0;
  std::vector<double> rates_;
};

void compare(benchmark::State& state, WorkerProcess& keen, const Offer& ours, WorkerProcess& peer,
             WorkerProcess& limits, Method method) {
  const Offer theirs = prepare_fastest(peer, ours.name, keen.prepare(ours), method);
  const int64_t keen_count = calibrate(keen, method);
  const int64_t peer_count = calibrate(peer, method);
  Floor floor(limits, keen.work());
  std::vector<double> keen_seconds;
  std::vector<double> peer_seconds;
  for ([[maybe_unused]] auto round : state) {
    keen_seconds.push_back(keen.time(keen_count));
    peer_seconds.push_back(peer.time(peer_count));
    floor.measure();
    state.SetIterationTime(keen_seconds.back());
  }
  floor.report(state, median(keen_seconds));
  state.counters["keen_seconds"] = median(keen_seconds);
  state.counters["peer_seconds"] = median(peer_seconds);
  state.counters["ratio"] = median(peer_seconds) / median(keen_seconds);
  if (ours.name.ends_with("_step") || ours.name.ends_with(".onnx")) {
    state.counters["keen_peak_bytes"] = keen.peak_bytes(ours);
    state.counters["peer_peak_bytes"] = peer.peak_bytes(theirs);
  }
  state.SetLabel(peer.label() + (theirs.variant == "plain" ? "" : ", " + theirs.variant));
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "unknown processor";
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void hold_to_avx2() {
  for (const auto& [variable, value] : {std::pair{"KEEN_ISA", "avx2"},
                                        {"ATEN_CPU_CAPABILITY", "avx2"},
                                        {"ONEDNN_MAX_CPU_ISA", "AVX2"},
                                        {"MKL_ENABLE_INSTRUCTIONS", "AVX2"}}) {
    setenv(variable, value, 1);  // NOLINT(concurrency-mt-unsafe)
  }
}

void register_comparisons(WorkerProcess& keen, std::list<WorkerProcess>& peers,
                          WorkerProcess& limits, Method method) {
  for (const Offer& ours : keen.offers()) {
    for (WorkerProcess& peer : peers) {
      if (std::ranges::count(peer.offers(), ours.name, &Offer::name) == 0) continue;
      const auto run = [&, method](benchmark::State& state) {
        try {
          compare(state, keen, ours, peer, limits, method);
        } catch (const std::exception& error) {
          state.SkipWithError(error.what());
        }
      };
      const std::string name = ours.name + (ours.variant == "plain" ? "" : "/" + ours.variant) +
                               (&peer == &peers.front() ? "" : "/" + peer.label());
      benchmark::RegisterBenchmark(name, run)->Iterations(method.rounds)->UseManualTime();
    }
  }
}

int run(int argc, char** argv) {
  std::string filter = ".";
  std::string json;
  int threads = usable_cores();
  std::string saved;
  Method method;
  int batches = 1;
  bool sweeps = false;
  int seed = 0;
  CLI::App app("Times Keen and its peers side by side.");
  app.add_option("--filter", filter);
  app.add_option("--json", json);
  app.add_option("--threads", threads)->check(CLI::Range(1, 1024));
  app.add_option("--compare", saved);
  bool holds_to_avx2 = false;
  app.add_flag("--avx2", holds_to_avx2);
  const CLI::Option* rounds =
      app.add_option("--rounds", method.rounds)->check(CLI::Range(1, 10000));
  CLI::Option* sweep = app.add_flag("--sweep", sweeps);
  bool times_onnx = false;
  app.add_flag("--onnx", times_onnx)->excludes(sweep);
  app.add_option("--seed", seed)->check(CLI::NonNegativeNumber)->needs(sweep);
  app.add_option("--batches", batches)->check(CLI::Range(1, 1000))->excludes(sweep);
  CLI11_PARSE(app, argc, argv);
  if (sweeps) method = {rounds->empty() ? 5 : method.rounds, 0.02};
  const Ratios saved_ratios = saved.empty() ? Ratios() : read_ratios(saved);
  // Google Benchmark matches against names that go on with "/iterations:".
  if (filter.ends_with('$')) filter.replace(filter.size() - 1, 1, "/iterations");

  for (const char* variable : {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}) {
    setenv(variable, std::to_string(threads).c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  }
  if (holds_to_avx2) hold_to_avx2();
  std::signal(SIGPIPE, SIG_IGN);
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string prefix = sweeps ? "sweep_" : times_onnx ? "onnx_" : "bench_";
  const int argument = sweeps ? seed : batches;
  WorkerProcess keen("Keen", folder / (prefix + "keen"), argument);
  std::list<WorkerProcess> peers;
  for (const auto& [label, program] :
       {std::pair{"LibTorch", "libtorch"}, {"oneDNN", "onednn"}, {"ONNX Runtime", "runtime"}}) {
    if (exists(folder / (prefix + program)))
      peers.emplace_back(label, folder / (prefix + program), argument);
  }
  WorkerProcess limits("the limits", folder / "bench_limits", 0);
  register_comparisons(keen, peers, limits, method);

  std::string out_flag = "--benchmark_out=" + json;
  char* flags[] = {argv[0], out_flag.data()};
  int flag_count = json.empty() ? 1 : 2;
  benchmark::Initialize(&flag_count, flags);
  const std::string machine = fmt::format("{}{}, {} thread(s)", processor_name(),
                                          holds_to_avx2 ? " held to AVX2" : "", threads);
  benchmark::AddCustomContext("machine", machine);
  Table table(machine, saved_ratios);
  const size_t count = benchmark::RunSpecifiedBenchmarks(&table, filter);
  if (sweeps) table.print_summary();
  return count == 0 || table.failed() ? 1 : 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  return bench::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
