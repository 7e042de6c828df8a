#include <keen/core/format.h>
#include <keen/device/stream.h>
#include <keen/device/threads.h>
#include <keen/ops/creation.h>
#include <keen/ops/random.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <latch>
#include <list>

#include "tools/keen/graph_arguments.h"

namespace keen::tool {
namespace {

using Clock = std::chrono::steady_clock;

/// Whole numbers are zeros, which are in range as indices.
std::vector<Tensor> all_inputs(const Graph& graph, const GraphOptions& options) {
  const GraphSignature signature = graph.signature();
  StateDict inputs = given_inputs(signature, options);
  std::map<std::string, int64_t> sizes = chosen_sizes(signature, options);
  for (const DynamicSize& size : signature.dynamic) {
    const std::string& name = signature.inputs[size.input].name;
    if (inputs.contains(name) && size.dim < inputs.at(name).dim())
      sizes[size.name] = inputs.at(name).size(size.dim);
  }
  std::vector<Tensor> ordered;
  for (const TensorSignature& input : signature.inputs) {
    Shape shape = input.sizes;
    for (Dim& size : shape) size = size.is_symbolic() ? Dim(sizes.at(to_string(size))) : size;
    if (!inputs.contains(input.name))
      inputs[input.name] = (is_floating_point(input.dtype) ? randn(shape) : zeros(shape))
                               .to(input.device, input.dtype);
    ordered.push_back(inputs.at(input.name));
  }
  // It names whatever does not fit.
  graph.run_named(inputs);
  return ordered;
}

struct Times {
  std::vector<double> seconds;
  Clock::time_point start;
  Clock::time_point end;
};

/// Each caller has inputs and streams of its own, and starts once all are warm.
Times time_runs(const Graph& graph, std::vector<Tensor> inputs, double seconds, std::latch& warm) {
  std::list<StreamGuard> guards;
  std::vector<Stream> streams;
  const auto run = [&] {
    graph.run(inputs);
    for (const Stream& stream : streams) stream.synchronize();
  };
  try {
    const GraphSignature signature = graph.signature();
    for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
      for (const TensorSignature& tensor : *tensors) {
        if (tensor.device.is_gpu() &&
            std::ranges::count(streams, tensor.device, &Stream::device) == 0)
          guards.emplace_back(streams.emplace_back(tensor.device));
      }
    }
    for (Tensor& input : inputs) input = input.clone();
    // By then a graph has settled how it runs.
    constexpr int kWarmUps = 4;
    for (int i = 0; i < kWarmUps; ++i) run();
  } catch (...) {
    warm.count_down();
    throw;
  }
  warm.arrive_and_wait();
  Times times{{}, Clock::now(), {}};
  for (times.end = times.start;
       times.seconds.empty() || times.end - times.start < std::chrono::duration<double>(seconds);) {
    const Clock::time_point before = times.end;
    run();
    times.end = Clock::now();
    times.seconds.push_back(std::chrono::duration<double>(times.end - before).count());
  }
  return times;
}

std::string duration_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.1f} us", seconds * 1e6)
                        : fmt::format("{:.2f} ms", seconds * 1e3);
}

}  // namespace

void bench_graph(const GraphOptions& options) {
  // More threads than cores would time their waiting for each other.
  set_num_threads(std::max(1, get_num_threads() / options.callers));
  const Graph graph = load_graph(options);
  const std::vector<Tensor> inputs = all_inputs(graph, options);
  std::latch warm(options.callers);
  std::vector<std::future<Times>> callers;
  callers.reserve(options.callers);
  // One is this thread, whose team would else spin beside the others.
  try {
    for (int i = 0; i < options.callers; ++i) {
      callers.push_back(std::async(i == 0 ? std::launch::deferred : std::launch::async, time_runs,
                                   graph, inputs, options.seconds, std::ref(warm)));
    }
  } catch (const std::system_error&) {
    // Those that have started would wait for the rest.
    warm.count_down(options.callers - std::ssize(callers) + 1);
    throw;
  }
  Times all{{}, Clock::time_point::max(), Clock::time_point::min()};
  for (std::future<Times>& caller : callers) {
    const Times times = caller.get();
    all.seconds.insert(all.seconds.end(), times.seconds.begin(), times.seconds.end());
    all.start = std::min(all.start, times.start);
    all.end = std::max(all.end, times.end);
  }
  std::ranges::sort(all.seconds);
  const size_t count = all.seconds.size();
  const auto percentile = [&](size_t percent) {
    return duration_text(all.seconds[(count * percent + 99) / 100 - 1]);
  };
  for (size_t i = 0; i < inputs.size(); ++i)
    fmt::print("input       {}: {} {}\n", graph.signature().inputs[i].name, inputs[i].dtype(),
               inputs[i].sizes());
  fmt::print("runs        {}, by {} caller(s) with {} thread(s) each\n", count, options.callers,
             get_num_threads());
  fmt::print("latency     p50 {}, p90 {}, p99 {}, most {}\n", percentile(50), percentile(90),
             percentile(99), percentile(100));
  fmt::print(
      "throughput  {:.1f} runs/s\n",
      static_cast<double>(count) / std::chrono::duration<double>(all.end - all.start).count());
}

}  // namespace keen::tool
