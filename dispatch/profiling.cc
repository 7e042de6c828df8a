#include <keen/dispatch/profiling.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/device/cpu/backend.h>
#include <keen/device/nvtx.h>
#include <keen/device/queues.h>
#include <keen/device/usage.h>
#include <keen/dispatch/modes.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>

namespace keen::detail {
namespace {

struct Sinks {
  std::mutex mutex;
  std::vector<SpanSink*> all;
};

/// Never destroyed, since a profile may last until the process ends.
Sinks& sinks() {
  static auto* const instance = new Sinks;
  return *instance;
}

/// What a derivative learns of its op.
struct Taped {
  uint64_t sequence = 0;
  const char* module = nullptr;
  uint64_t link = 0;
};

/// For the thread's last so many nodes of the tape. Older derivatives have no link.
Taped& taped(uint64_t sequence) {
  constexpr size_t kRemembered = 1 << 16;
  thread_local std::vector<Taped> ring(kRemembered);
  return ring[sequence % kRemembered];
}

constinit thread_local Span* innermost = nullptr;

int this_thread() {
  thread_local const int id = gettid();
  return id;
}

double bytes_of(const Tensor& x) {
  // An expanded tensor is read only once.
  const Dim elements = smaller(x.sym_numel(), extent(sizes_of(x), strides_of(x)));
  return static_cast<double>(elements.value() * x.element_size());
}

/// Where an op's kernel will run, if it has one.
Device device_of(const Call& call) {
  if (call.op.is(kView)) return kCPU;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].is_cpu()) return call.inputs[i].device();
  }
  if (!has_queues.load(std::memory_order_relaxed) || call.op.visit == nullptr) return kCPU;
  // It may be a factory, or a copy.
  std::array<Spec, kMaxResults> specs;
  infer_results(call, specs.data());
  return specs[0].device;
}

void profile(Call& call) {
  // A temporary that gives its buffer away is undefined afterwards, and is then like the result.
  Span span(SpanRecord::kOp, call.op.name, device_of(call));
  proceed(call);
  span.stop();
  absl::InlinedVector<const Tensor*, 8> inputs;
  bool was_donated = false;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    was_donated = was_donated || !call.inputs[i].defined();
    inputs.push_back(call.inputs[i].defined() ? &call.inputs[i] : &call.results[0]);
  }
  span.add_work({call.op, call.attributes, Inputs(inputs), {call.results, call.op.result_count}});
  if (was_donated) span.record().new_bytes = 0;
  if (call.op.derive != nullptr && is_grad_enabled()) span.link_to_tape();
}

[[maybe_unused]] const bool kInstalled = install_interceptor(kProfilerKey, &profile);

}  // namespace

const char* lasting_text(const std::string& text) {
  // No text can ever go, and a program may name each of its steps differently.
  constexpr size_t kMostBytes = size_t{32} << 20;
  constexpr size_t kBytesPerEntry = 64;
  static std::mutex mutex;
  static auto* const texts = new std::unordered_set<std::string>;
  static size_t bytes = 0;
  const std::scoped_lock lock(mutex);
  if (const auto found = texts->find(text); found != texts->end()) return found->c_str();
  if (bytes + text.size() + kBytesPerEntry > kMostBytes) return "(too many names)";
  const char* kept = texts->insert(text).first->c_str();
  bytes += text.size() + kBytesPerEntry;
  return kept;
}

void SpanSink::start() {
  const std::scoped_lock lock(sinks().mutex);
  sinks().all.push_back(this);
  process_keys |= kProfilerKey;
}

void SpanSink::stop() {
  const std::scoped_lock lock(sinks().mutex);
  std::erase(sinks().all, this);
  if (sinks().all.empty()) process_keys &= static_cast<uint8_t>(~kProfilerKey);
}

Span::Span(SpanRecord::Kind kind, const char* name, Device device)
    : record_{.kind = kind, .name = name, .thread = this_thread()}, outer_(innermost) {
  if (outer_ != nullptr) {
    record_.module = outer_->record_.module;
    record_.is_in_backward = outer_->record_.is_in_backward;
  }
  if (kind == SpanRecord::kModule) record_.module = name;
  if (record_.is_work() && !device.is_meta()) {
    if (Queue& queue = current_queue(device); &queue != &cpu_backend().default_queue()) {
      record_.begin = queue.stamp();
      record_.queue = &queue;
    }
  }
  begin_nvtx_range(name);
  innermost = this;
  record_.start = ProfileClock::now();
}

Span::Span(const char* name, uint64_t sequence) : Span(SpanRecord::kBackward, name) {
  record_.is_in_backward = true;
  if (const Taped& op = taped(sequence); op.sequence == sequence) {
    record_.module = op.module;
    record_.link = op.link;
  }
}

void Span::stop() {
  if (std::exchange(has_stopped_, true)) return;
  record_.length = ProfileClock::now() - record_.start;
  record_.own_length = record_.length - in_inner_work_;
  end_nvtx_range();
  if (record_.queue == nullptr) return;
  record_.end = record_.queue->stamp();
  record_.ticket = record_.queue->last_ticket();
}

void Span::add_work(const Launch& launch) {
  const Op& op = launch.op;
  constexpr size_t kMostShown = 4;
  const bool is_first = record_.inputs.empty();
  for (size_t i = 0; is_first && i < std::min(launch.inputs.size(), kMostShown); ++i) {
    const Tensor& x = launch.inputs[i];
    fmt::format_to(std::back_inserter(record_.inputs), "{}{} {}", i == 0 ? "" : ", ", x.dtype(),
                   x.sym_sizes());
  }
  if (op.is(kView) || (!launch.results.empty() && launch.results[0].device().is_meta())) return;
  for_each_access(launch, op, [&](const Tensor& tensor, Access access) {
    record_.bytes += bytes_of(tensor) * (access == Access::kUpdate ? 2 : 1);
  });
  for (const Tensor& result : launch.results) {
    if (launch.inputs.size() == 0 || !result.is_same(launch.inputs[0]))
      record_.new_bytes += bytes_of(result);
  }
  if (op.flops != nullptr)
    record_.flops += op.flops(launch.attributes, launch.inputs, launch.results[0]);
}

void Span::link_to_tape() {
  static constinit std::atomic<uint64_t> links{0};
  Taped& entry = taped(thread_state.sequence);
  if (entry.sequence == thread_state.sequence) return;
  record_.link = ++links;
  entry = {thread_state.sequence, record_.module, record_.link};
}

Span::~Span() {
  innermost = outer_;
  try {
    stop();
    const std::scoped_lock lock(sinks().mutex);
    for (SpanSink* sink : sinks().all) sink->add(record_);
  } catch (const std::exception&) {
    // A device that is broken, or a lack of memory, is for the program's next op to report.
    record_.queue = nullptr;
  }
  if (outer_ != nullptr)
    outer_->in_inner_work_ += record_.is_work() ? ProfileClock::now() - made_ : in_inner_work_;
}

}  // namespace keen::detail
