// A launch places no marker. One is placed only when something must wait for a ticket, at what is
// then the end of the stream, and stands for every ticket up to there.

#include <keen/core/fail.h>
#include <keen/device/alarms.h>
#include <keen/device/card.h>
#include <keen/device/drivers.h>
#include <keen/device/queues.h>

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <list>
#include <map>
#include <set>

namespace keen::detail {
namespace {

/// A driver's object, which is destroyed with its card entered.
template <class Object>
class OnCard {
 public:
  OnCard(Gpu& gpu, std::unique_ptr<Object> object) : gpu_(gpu), object_(object.get()) {
    owner_.emplace_back(std::move(object));
  }
  OnCard(const OnCard&) = delete;
  OnCard& operator=(const OnCard&) = delete;
  ~OnCard() {
    try {
      const Entered entered(card());
      owner_.clear();
    } catch (const std::exception&) {
      // The driver has failed, or takes no calls on this thread.
      gpu_.discard(owner_);
    }
  }

  hardware::Card& card() const { return gpu_.card(); }
  Object* get() const { return object_; }

 private:
  Gpu& gpu_;
  Object* object_;
  DriverObjects owner_;
};

class CardTime final : public Timestamp {
 public:
  CardTime(Gpu& gpu, void* stream) : marker_(gpu, gpu.card().new_marker(true)) {
    marker_.get()->place(stream);
  }

  double milliseconds_since(const Timestamp& earlier) const override {
    const Entered entered(marker_.card());
    return marker_.get()->milliseconds_since(*static_cast<const CardTime&>(earlier).marker_.get());
  }

 private:
  OnCard<hardware::Marker> marker_;
};

using Functions = std::set<GpuFunction>;

class CardGraph final : public GpuGraph {
 public:
  CardGraph(Gpu& gpu, std::unique_ptr<hardware::Recording> recording, Functions functions)
      : functions_(std::move(functions)), recording_(gpu, std::move(recording)) {}

  void launch() const override { recording_.get()->launch(running_queue().native_handle()); }

 private:
  Functions functions_;
  OnCard<hardware::Recording> recording_;
};

class CardQueue final : public GpuQueue {
 public:
  /// The card must have been entered.
  CardQueue(Gpu& gpu, void* stream)
      : GpuQueue(gpu.device()),
        gpu_(gpu),
        card_(gpu.card()),
        stream_(stream),
        alarm_(gpu, stream_) {
    watch_alarm(*this, alarm_.on_host());
  }

  const hardware::Properties& properties() const override { return gpu_.properties(); }
  void* native_handle() const override { return stream(); }
  void* alarm() const override { return alarm_.on_device(); }

  GpuFunction compile(const std::string& name, const std::string& source) override {
    // Only loading makes the cache drop kernels, so this keeps up with it.
    if (capturing == nullptr) gpu_.destroy_discarded();
    return gpu_.load(name, source);
  }

  void launch(const GpuFunction& function, int64_t blocks, int threads,
              std::span<const hardware::Argument> arguments) override {
    const bool arms = alarm_.is_fetched() && alarm_.is_among(arguments);
    // Each launch of the graph would have to fetch it, on the stream that it was recorded for.
    if (arms) refuse_in_capture("a kernel that checks values");
    if (capturing == this) captured_.insert(function);
    gpu_.with_room([&] { card_.launch(stream(), function.get(), blocks, threads, arguments); });
    if (arms) alarm_.arm();
  }

  bool multiply(const hardware::Product& product) override {
    return gpu_.uses_libraries() &&
           gpu_.with_room([&] { return card_.multiply(stream(), product); });
  }

  void copy(void* to, Device to_device, const void* from, Device from_device,
            size_t bytes) override {
    if (from_device != to_device) refuse_in_capture("a copy between devices");
    if (from_device.is_cpu())
      return gpu_.with_room([&] { card_.upload(stream_, to, from, bytes); });
    if (to_device.is_cpu()) return card_.download(stream_, to, from, bytes);
    Gpu& source = gpu_of(from_device);
    if (!card_.reaches(source.card())) return copy_through_host(to, source, from, bytes);
    gpu_.with_room([&] { card_.copy(stream(), to, source.card(), from, bytes); });
  }

  void call(std::function<void()> function) override {
    const Entered entered(card_);
    drop_finished_callbacks();
    std::list<Callback> fresh;
    Callback& callback = fresh.emplace_back(this, std::move(function));
    {
      const std::scoped_lock lock(mutex_);
      callback.after = followed_;
    }
    callback.after[this] = kOpenEnded;
    card_.call(stream_, &run_callback, &callback);
    const std::scoped_lock lock(mutex_);
    callbacks_.splice(callbacks_.end(), fresh);
    issue_ticket();
  }

  void follow(Queue& other, Ticket ticket) override {
    if (other.device().type() != device().type()) return other.wait(ticket);
    auto& leader = static_cast<CardQueue&>(other);
    if (!card_.reaches(leader.card_)) return other.wait(ticket);
    const Checkpoint point = leader.checkpoint(ticket);
    if (point.marker == nullptr) return;
    const Entered entered(card_);
    const std::scoped_lock lock(mutex_);
    Ticket& followed = followed_[&leader];
    if (followed >= ticket) return;
    point.marker->hold(stream_);
    followed = point.ticket;
    issue_ticket();
  }

  void prepare_to_be_followed(Ticket ticket) override { checkpoint(ticket); }

  bool poll(Ticket ticket) override {
    const Checkpoint point = checkpoint(ticket);
    if (point.marker == nullptr) return true;
    const Entered entered(card_);
    return has_passed(point);
  }

  void wait(Ticket ticket) override {
    refuse_in_capture("a wait");
    if (calling_back != nullptr && calling_back->after[this] >= ticket) return;
    if (const Checkpoint point = checkpoint(ticket); point.marker != nullptr) {
      const Entered entered(card_);
      point.marker->wait();
      note_passed(point);
      drop_finished_callbacks();
    }
    if (alarm_.is_fetched() && calling_back == nullptr) hear_from_leaders();
  }

  std::shared_ptr<Timestamp> stamp() override {
    const Entered entered(card_);
    auto time = std::make_shared<CardTime>(gpu_, stream_);
    checkpoint(issue_ticket());
    return time;
  }

 private:
  struct Checkpoint {
    Ticket ticket;
    hardware::Marker* marker;
  };

  /// It is destroyed on a thread that may call the driver, since it may hold tensors.
  struct Callback {
    Callback(CardQueue* queue, std::function<void()> function)
        : queue(queue), function(std::move(function)) {}
    CardQueue* queue;
    std::function<void()> function;
    /// What has finished by the time that it runs. In its own stream, that is all that it can wait
    /// for.
    std::map<CardQueue*, Ticket> after;
    std::atomic<bool> has_run{false};
  };

  static constinit inline thread_local Callback* calling_back = nullptr;
  static constinit inline thread_local const CardQueue* capturing = nullptr;

  static void run_callback(void* data) {
    Callback& callback = *static_cast<Callback*>(data);
    Entered::set_in_callback(true);
    calling_back = &callback;
    try {
      callback.function();
    } catch (...) {
      add_failure(*callback.queue, std::current_exception());
    }
    calling_back = nullptr;
    Entered::set_in_callback(false);
    callback.has_run.store(true, std::memory_order_release);
  }

  void drop_finished_callbacks() {
    std::list<Callback> finished;
    const std::scoped_lock lock(mutex_);
    while (!callbacks_.empty() && callbacks_.front().has_run.load(std::memory_order_acquire)) {
      finished.splice(finished.end(), callbacks_, callbacks_.begin());
    }
  }

  /// The source's writers have finished, since following them made the host wait.
  void copy_through_host(void* to, Gpu& source, const void* from, size_t bytes) {
    constexpr size_t kPiece = size_t{32} << 20;
    const Tensor piece = allocate_tensor(Shape{std::min(bytes, kPiece)}, kUInt8);
    void* staged = header_of(piece).data;
    auto& reader = static_cast<CardQueue&>(current_queue(source.device()));
    for (size_t done = 0; done < bytes; done += kPiece) {
      const size_t size = std::min(bytes - done, kPiece);
      {
        const Entered entered(reader.card_);
        reader.copy(staged, kCPU, static_cast<const char*>(from) + done, source.device(), size);
      }
      reader.finish();
      copy(static_cast<char*>(to) + done, device(), staged, kCPU, size);
      finish();
    }
  }

  /// What the host is about to read may have come from the kernels of queues that this one has
  /// followed, and only their own checkpoints deliver their alarms.
  void hear_from_leaders() {
    std::vector<CardQueue*> queues{this};
    for (size_t i = 0; i < queues.size(); ++i) {
      std::unique_lock lock(queues[i]->mutex_);
      const std::map<CardQueue*, Ticket> followed = queues[i]->followed_;
      lock.unlock();
      for (const auto& [leader, ticket] : followed) {
        leader->deliver_passed();
        if (std::ranges::count(queues, leader) == 0) queues.push_back(leader);
      }
    }
  }

  void deliver_passed() {
    const Entered entered(card_);
    const std::scoped_lock lock(checkpoint_mutex_);
    retire_checkpoints(0);
  }

  void run(Kernel kernel, const Launch& launch) override {
    const Entered entered(card_);
    kernel(launch);
  }

  std::unique_ptr<GpuGraph> record(Kernel kernel, const Launch& launch) override {
    const Entered entered(card_);
    return gpu_.with_room([&] { return record_once(kernel, launch); });
  }

  // Other threads may be using this queue, so the capture is on a stream that has no other work.
  std::unique_ptr<GpuGraph> record_once(Kernel kernel, const Launch& launch) {
    const std::scoped_lock lock(capture_mutex_);
    if (capture_stream_ == nullptr) capture_stream_ = card_.new_stream();
    card_.record(capture_stream_);
    capturing = this;
    std::exception_ptr error;
    try {
      kernel(launch);
    } catch (...) {
      error = std::current_exception();
    }
    capturing = nullptr;
    Functions functions = std::exchange(captured_, {});
    std::unique_ptr<hardware::Recording> recording;
    try {
      recording = card_.end_recording(capture_stream_);
    } catch (const Error&) {
      if (!error) throw;
    }
    if (error) std::rethrow_exception(error);
    return std::make_unique<CardGraph>(gpu_, std::move(recording), std::move(functions));
  }

  /// Where this thread's launches go.
  void* stream() const { return capturing == this ? capture_stream_ : stream_; }

  static void refuse_in_capture(const char* what) {
    if (capturing != nullptr) fail(ErrorKind::kDevice, "capture", "{} cannot be captured", what);
  }

  void note_passed(const Checkpoint& point) {
    alarm_.deliver(point.ticket);
    note_finished(point.ticket);
  }

  bool has_passed(const Checkpoint& point) {
    if (!point.marker->has_passed()) return false;
    note_passed(point);
    return true;
  }

  /// Asks the driver only while there are more than `unasked`.
  void retire_checkpoints(size_t unasked) {
    while (!checkpoints_.empty() &&
           (has_finished(checkpoints_.front().ticket) ||
            (checkpoints_.size() > unasked && has_passed(checkpoints_.front())))) {
      spare_markers_.push_back(checkpoints_.front().marker);
      checkpoints_.pop_front();
    }
  }

  /// The first that covers `ticket`. Its marker is null if the ticket is known to have finished. A
  /// marker is only ever placed again later in this stream, so a stale copy waits too long, and
  /// never too little.
  Checkpoint checkpoint(Ticket ticket) {
    if (has_finished(ticket)) return {ticket, nullptr};
    const Entered entered(card_);
    const std::scoped_lock lock(checkpoint_mutex_);
    // A program that never waits for this stream would else gather markers without end.
    constexpr size_t kMostUnasked = 32;
    retire_checkpoints(kMostUnasked);
    if (has_finished(ticket)) return {ticket, nullptr};
    const auto found = std::ranges::lower_bound(checkpoints_, ticket, {}, &Checkpoint::ticket);
    if (found != checkpoints_.end()) return *found;

    if (spare_markers_.empty())
      spare_markers_.push_back(markers_.emplace_back(card_.new_marker(false)).get());
    // Work gets its ticket after it is enqueued, so the ticket must be read before the marker is
    // placed.
    const Checkpoint point{last_ticket(), spare_markers_.back()};
    alarm_.fetch(point.ticket);
    point.marker->place(stream_);
    spare_markers_.pop_back();
    return checkpoints_.emplace_back(point);
  }

  Gpu& gpu_;
  hardware::Card& card_;
  void* const stream_;
  QueueAlarm alarm_;
  std::mutex capture_mutex_;
  void* capture_stream_ = nullptr;
  Functions captured_;
  std::mutex checkpoint_mutex_;
  std::deque<Checkpoint> checkpoints_;
  std::vector<std::unique_ptr<hardware::Marker>> markers_;
  std::vector<hardware::Marker*> spare_markers_;
  std::mutex mutex_;
  std::list<Callback> callbacks_;
  /// How far it has already been told to wait for each other queue.
  std::map<CardQueue*, Ticket> followed_;
};

}  // namespace

Queue& start_queue(Gpu& gpu) {
  const Entered entered(gpu.card());
  void* stream = gpu.take_stream();
  absl::Cleanup keep = [&] { gpu.keep_stream(stream); };
  auto* queue = new CardQueue(gpu, stream);
  std::move(keep).Cancel();
  add_queue(*queue);
  return *queue;
}

}  // namespace keen::detail
