#include <keen/nn/data/pipeline.h>

#include <keen/core/fail.h>
#include <keen/core/place.h>
#include <keen/nn/data/stage.h>
#include <keen/ops/random.h>

#include <chrono>
#include <mutex>

namespace keen::detail {
namespace {

constexpr int64_t kStateVersion = 1;
constexpr const char* kLoad = "load_state_dict";

struct Place {
  int64_t pass = 0;
  int64_t position = 0;
};

bool takes_default_seed(const stages::Facts& facts) {
  return !facts.seed && (facts.shuffles || facts.functions > 0);
}

uint64_t draw_seed(const Generator& generator) {
  return randint(INT64_MAX, {1}, generator).item<int64_t>();
}

StateDict state_from(uint64_t seed, Place place, int64_t next_pass, const std::string& order) {
  return {{"version", tensor(kStateVersion)},
          {"order", tensor(std::vector<uint8_t>(order.begin(), order.end()))},
          {"seed", tensor(static_cast<int64_t>(seed))},
          {"pass", tensor(place.pass)},
          {"position", tensor(place.position)},
          {"next_pass", tensor(next_pass)}};
}

const Tensor& entry_of(const StateDict& state, const char* name, Dtype dtype, int64_t rank) {
  if (!state.contains(name) || !state[name].defined()) {
    fail(ErrorKind::kValue, kLoad, "this is not the state of a pipeline: it has no {}", name);
  }
  const Tensor& entry = state[name];
  if (entry.dtype() != dtype || entry.dim() != rank) {
    fail(ErrorKind::kValue, kLoad, "a pipeline's {} must be a {}-d {} tensor, but it is {} {}",
         name, rank, dtype, entry.dtype(), entry.sizes());
  }
  return entry;
}

int64_t number_of(const StateDict& state, const char* name) {
  return entry_of(state, name, kInt64, 0).item<int64_t>();
}

}  // namespace

/// What the copies of a pipeline share.
struct Progress {
  /// That of the newest loop that is under way, or else where the next will start.
  Place place() const { return loops.empty() ? start : *loops.back(); }

  std::mutex mutex;
  std::optional<uint64_t> seed;
  Place start;
  /// The number of the first pass that has not begun. It is more than one past a pass if another
  /// loop has run inside that one.
  int64_t next_pass = 0;
  std::vector<const Place*> loops;
  double seconds_waited = 0;
};

class PassLoop {
 public:
  PassLoop(stages::StagePtr stage, std::shared_ptr<Progress> progress)
      : stage_(std::move(stage)), progress_(std::move(progress)) {
    const std::scoped_lock lock(progress_->mutex);
    place_ = progress_->start;
    if (place_.position == 0 && takes_default_seed(stage_->facts())) {
      // Every pass draws, though only the first needs to. Otherwise a pipeline that is in no
      // checkpoint, as for validation, would move the generator later in a resumed run.
      const uint64_t drawn = draw_seed(default_generator());
      if (!progress_->seed) progress_->seed = drawn;
    }
    if (const stages::Facts& facts = stage_->facts();
        facts.agree_on_seed && takes_default_seed(facts))
      progress_->seed = facts.agree_on_seed(progress_->seed.value_or(0));
    run_.seed = progress_->seed.value_or(0);
    // It may throw, and must then not have used up the pass.
    progress_->loops.push_back(&place_);
    progress_->next_pass = std::max(progress_->next_pass, place_.pass + 1);
    progress_->start = {.pass = progress_->next_pass};
  }
  PassLoop(const PassLoop&) = delete;
  PassLoop& operator=(const PassLoop&) = delete;
  ~PassLoop() { finish(); }

  const Tensor* item() const { return item_ ? item_->data() : nullptr; }

  void next() {
    if (run_.is_abandoned) return;
    const auto begin = std::chrono::steady_clock::now();
    item_.reset();
    try {
      if (!cursor_) cursor_ = stage_->open(run_, keys_of(*stage_, place_.pass, place_.position));
      item_ = cursor_();
    } catch (Error& error) {
      finish();
      // A stage that throws on a worker has no line of the user's on its stack.
      ErrorContext context = context_of(error);
      if (context.place.empty()) context.place = caller_place();
      set_context(error, std::move(context));
      throw;
    } catch (...) {
      finish();
      throw;
    }
    if (!item_) finish();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - begin;
    const std::scoped_lock lock(progress_->mutex);
    progress_->seconds_waited += waited.count();
    if (item_) ++place_.position;
  }

 private:
  void finish() {
    run_.is_abandoned = true;
    cursor_ = nullptr;
    const std::scoped_lock lock(progress_->mutex);
    std::erase(progress_->loops, &place_);
  }

  stages::StagePtr stage_;
  std::shared_ptr<Progress> progress_;
  Place place_;
  stages::Run run_;
  stages::Cursor cursor_;
  std::optional<stages::Item> item_;
};

void next_item(PassLoop& loop) { loop.next(); }
const Tensor* item_of(const PassLoop& loop) { return loop.item(); }
void throw_past_end() { fail(ErrorKind::kIndex, "pipeline", "the pass has no more items"); }

UntypedPipeline::UntypedPipeline(stages::StagePtr stage)
    : stage_(std::move(stage)), progress_(std::make_shared<Progress>()) {
  progress_->seed = stage_->facts().seed;
}

UntypedPipeline::UntypedPipeline(const UntypedPipeline& other) = default;
UntypedPipeline& UntypedPipeline::operator=(const UntypedPipeline& other) = default;
UntypedPipeline::~UntypedPipeline() = default;

std::shared_ptr<PassLoop> UntypedPipeline::start() const {
  auto loop = std::make_shared<PassLoop>(stage_, progress_);
  loop->next();
  return loop;
}

bool UntypedPipeline::has_size() const { return stage_->facts().has_size(); }

int64_t UntypedPipeline::size() const {
  const stages::Facts& facts = stage_->facts();
  if (!facts.has_size()) {
    fail(ErrorKind::kValue, "size", "{} {}; has_size() tells", facts.order,
         facts.size == stages::kEndless ? "has no end" : "has no size until it has been read");
  }
  return facts.size;
}

int64_t UntypedPipeline::pass() const {
  const std::scoped_lock lock(progress_->mutex);
  return progress_->place().pass;
}

int64_t UntypedPipeline::position() const {
  const std::scoped_lock lock(progress_->mutex);
  return progress_->place().position;
}

double UntypedPipeline::seconds_waited() const {
  const std::scoped_lock lock(progress_->mutex);
  return progress_->seconds_waited;
}

StateDict UntypedPipeline::state_dict() const {
  const std::scoped_lock lock(progress_->mutex);
  if (!progress_->seed && takes_default_seed(stage_->facts())) {
    // From a copy, since saving must not move the generator.
    progress_->seed = draw_seed(default_generator().clone());
  }
  return state_from(progress_->seed.value_or(0), progress_->place(), progress_->next_pass,
                    stage_->facts().order);
}

void UntypedPipeline::check_state_dict(const StateDict& state) const {
  if (const int64_t version = number_of(state, "version"); version != kStateVersion) {
    fail(ErrorKind::kValue, kLoad, "the pipeline's state has version {}, but this Keen reads {}",
         version, kStateVersion);
  }
  const stages::Facts& facts = stage_->facts();
  const std::vector<uint8_t> letters = entry_of(state, "order", kUInt8, 1).to_vector<uint8_t>();
  if (const std::string order(letters.begin(), letters.end()); order != facts.order) {
    fail(ErrorKind::kValue, kLoad, "the state is that of the pipeline {}, but this one is {}",
         order, facts.order);
  }
  check_state(kLoad, state_from(0, {}, 0, facts.order), state);
  number_of(state, "seed");
  const int64_t pass = number_of(state, "pass");
  const int64_t position = number_of(state, "position");
  const int64_t next_pass = number_of(state, "next_pass");
  if (pass < 0 || next_pass < pass || next_pass > INT64_MAX / 2 || position < 0 ||
      position > facts.limit()) {
    fail(ErrorKind::kValue, kLoad,
         "the state is damaged: {} cannot be at position {} of pass {}, with pass {} to come",
         facts.order, position, pass, next_pass);
  }
}

void UntypedPipeline::load_state_dict(const StateDict& state) const {
  check_state_dict(state);
  const std::scoped_lock lock(progress_->mutex);
  progress_->seed = number_of(state, "seed");
  progress_->start = {number_of(state, "pass"), number_of(state, "position")};
  progress_->next_pass = number_of(state, "next_pass");
  progress_->loops.clear();
}

}  // namespace keen::detail
