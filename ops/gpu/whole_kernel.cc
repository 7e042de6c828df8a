#include <keen/ops/gpu/whole_kernel.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/formulas.h>
#include <keen/ops/gpu/prelude.h>
#include <keen/ops/gpu/written.h>

#include <algorithm>
#include <bit>

namespace keen::detail::gpu {
namespace {

/// A little under what every card has, since some drivers take a few bytes for themselves.
constexpr int64_t kMostShared = 31 << 10;
constexpr int64_t kMostUnrolled = 64;
constexpr int64_t kMostUnrolledTurns = 4;

bool is_folded(const Step& step, size_t read) { return read < step.folded; }

/// Steps in which each thread keeps to its own elements of whatever any of them writes.
class Loop {
 public:
  explicit Loop(std::span<const Step> steps) : first_(steps.data()) {
    do {
      add(steps[count_++]);
    } while (count_ < steps.size() && admits(steps[count_]));
  }

  std::span<const Step> steps() const { return {first_, count_}; }
  const Extents& sizes() const { return first_->sizes; }

 private:
  struct Uses {
    std::vector<const Place*> read;
    std::vector<const Place*> written;
  };

  void add(const Step& step) {
    for (const Place& place : step.reads) uses_[place.array].read.push_back(&place);
    for (const Place& place : step.writes) uses_[place.array].written.push_back(&place);
  }

  bool admits(const Step& step) {
    if (step.sizes != sizes()) return false;
    const auto are_all = [](const std::vector<const Place*>& places, const Place& place) {
      return std::ranges::all_of(places, [&](const Place* other) { return *other == place; });
    };
    for (size_t i = 0; i < step.reads.size(); ++i) {
      const auto& written = uses_[step.reads[i].array].written;
      if (!written.empty() && (is_folded(step, i) || !are_all(written, step.reads[i])))
        return false;
    }
    return std::ranges::all_of(step.writes, [&](const Place& place) {
      return are_all(uses_[place.array].read, place) && are_all(uses_[place.array].written, place);
    });
  }

  const Step* first_;
  size_t count_ = 0;
  std::map<size_t, Uses> uses_;
};

/// An internal array that some step reads from memory.
struct Shared {
  RowPart part;
  size_t first_loop;
  size_t last_loop = 0;
  int64_t size = 0;
  int64_t start = 0;
  bool is_loaded = false;
};

class Writer {
 public:
  Writer(const WholeKernel::Work& work, std::vector<Loop> loops, int threads)
      : work_(work), loops_(std::move(loops)), threads_(threads) {}

  /// Returns how many elements that takes.
  int64_t lay_out_shared() {
    for (size_t at = 0; at < loops_.size(); ++at) {
      std::vector<Place> held;
      for (const Step& step : loops_[at].steps()) {
        for (const Place& place : step.reads)
          extend(step, place, at, /*loads=*/std::ranges::count(held, place) == 0);
        for (const Place& place : step.writes) extend(step, held.emplace_back(place), at, false);
      }
    }
    std::erase_if(shared_, [](const auto& entry) { return !entry.second.is_loaded; });
    int64_t size = 0;
    std::vector<const Shared*> by_start;
    for (auto& [array, block] : shared_) {
      for (const Shared* other : by_start) {
        if (other->last_loop < block.first_loop || block.last_loop < other->first_loop) continue;
        if (block.start + block.size <= other->start) break;
        block.start = std::max(block.start, other->start + other->size);
      }
      by_start.insert(std::ranges::upper_bound(by_start, block.start, {}, &Shared::start), &block);
      size = std::max(size, block.start + block.size);
    }
    return size;
  }

  std::string body(int64_t shared) {
    text_ = shared > 0 ? fmt::format("SHARED T pool[{}];\n", shared) : "";
    for (const Loop& loop : loops_) {
      if (&loop != loops_.data()) text_ += "BARRIER();\n";
      write(loop);
    }
    return text_;
  }

 private:
  using Array = WholeKernel::Array;

  void extend(const Step& step, const Place& place, size_t loop, bool loads) {
    if (work_.arrays.at(place.array).kind != Array::kInternal) return;
    Shared& block = shared_.try_emplace(place.array, Shared{{work_.rows, place.row_stride}, loop})
                        .first->second;
    block.last_loop = loop;
    block.is_loaded = block.is_loaded || loads;
    const auto packed = [&](int64_t distance) { return block.part.packed(distance); };
    block.size = std::max(block.size, furthest(step, place, packed) + 1);
  }

  /// The element's number: in the pool if the array is there.
  std::string index_of(const Step& step, const Place& place) const {
    const auto found = shared_.find(place.array);
    const bool is_shared = found != shared_.end();
    const auto measured = [&](int64_t distance) {
      return is_shared ? found->second.part.packed(distance) : distance;
    };
    std::string text =
        std::to_string(measured(place.offset) + (is_shared ? found->second.start : 0));
    if (!is_shared && place.row_stride != 0) text += fmt::format(" + BLOCK * {}", place.row_stride);
    // Compilers do not see that the coordinates of a row-major array add up to e again.
    const size_t rank = step.sizes.size();
    bool is_row_major = rank > 0;
    int64_t expected = 1;
    for (size_t dim = rank; dim-- > 0; expected *= step.sizes[dim])
      is_row_major = is_row_major && measured(place.strides[dim]) == expected;
    if (is_row_major) text += " + e";
    for (size_t dim = is_row_major ? rank : 0; dim < place.strides.size(); ++dim) {
      if (place.strides[dim] != 0)
        text += fmt::format(" + c{} * {}", dim, measured(place.strides[dim]));
    }
    return text;
  }

  std::string load(const Step& step, const Place& place) const {
    const Array& array = work_.arrays.at(place.array);
    if (array.kind == Array::kNumber) return numbered('a', array.position);
    if (array.kind == Array::kInternal) return fmt::format("pool[{}]", index_of(step, place));
    return fmt::format("(T)GET({}, {})", numbered('a', array.position), index_of(step, place));
  }

  void store(const Step& step, const Place& place, const std::string& value) {
    const Array& array = work_.arrays.at(place.array);
    if (array.kind == Array::kArgument) {
      text_ += fmt::format("  PUT({}, {}, {});\n", numbered('a', array.position),
                           index_of(step, place), value);
    } else if (shared_.contains(place.array)) {
      text_ += fmt::format("  pool[{}] = {};\n", index_of(step, place), value);
    }
  }

  void write(const Loop& loop) {
    const int64_t count = count_of(loop.sizes());
    const int64_t turns = divide_up(count, threads_);
    text_ += fmt::format(
        "{}for (int turn = 0; turn < {}; ++turn) {{\n"
        "  const Index e = turn * THREADS + THREAD;\n  if (e >= {}) continue;\n",
        turns <= kMostUnrolledTurns ? "UNROLL " : "", turns, count);
    int64_t below = count;
    for (size_t dim = 0; dim < loop.sizes().size(); ++dim) {
      below /= loop.sizes()[dim];
      text_ += fmt::format("  const Index c{} = (Index)((u32)e / {}u % {}u);\n", dim, below,
                           loop.sizes()[dim]);
    }
    registers_.clear();
    for (const Step& step : loop.steps()) write(step);
    text_ += "}\n";
  }

  void write(const Step& step) {
    const size_t first = register_count_;
    register_count_ += step.writes.size();
    for (size_t i = 0; i < step.writes.size(); ++i) text_ += fmt::format("  T r{};\n", first + i);
    text_ += "  {\n";
    for (size_t i = step.folded; i < step.reads.size(); ++i) {
      const auto held = std::ranges::find(registers_.rbegin(), registers_.rend(), step.reads[i],
                                          &Register::place);
      text_ += fmt::format("  const T x{} = {};\n", i,
                           held != registers_.rend() ? held->name : load(step, step.reads[i]));
    }
    if (step.folded > 0) write_fold(step);
    for (size_t i = 0; i < step.writes.size(); ++i) text_ += fmt::format("  T y{};\n", i);
    text_ += step.source + '\n';
    for (size_t i = 0; i < step.writes.size(); ++i) {
      const Dtype dtype = work_.arrays.at(step.writes[i].array).dtype;
      text_ += fmt::format("  r{} = {};\n", first + i, rounded(fmt::format("y{}", i), dtype));
    }
    text_ += "  }\n";
    for (size_t i = 0; i < step.writes.size(); ++i) {
      registers_.push_back({step.writes[i], fmt::format("r{}", first + i)});
      store(step, step.writes[i], registers_.back().name);
    }
  }

  void write_fold(const Step& step) {
    text_ += fmt::format("  T total = {};\n", step.start);
    // The loads are then under way at once, and on a CPU, threads become the lanes of a vector.
    const char* unrolled = count_of(step.inner) <= kMostUnrolled ? "UNROLL " : "";
    for (size_t dim = 0; dim < step.inner.size(); ++dim) {
      text_ += fmt::format("  {2}for (Index c{0} = 0; c{0} < {1}; ++c{0})\n",
                           step.sizes.size() + dim, step.inner[dim], unrolled);
    }
    text_ += "  {\n";
    for (size_t i = 0; i < step.folded; ++i)
      text_ += fmt::format("    const T x{} = {};\n", i, load(step, step.reads[i]));
    text_ += fmt::format("    {}\n  }}\n", step.fold);
  }

  struct Register {
    Place place;
    std::string name;
  };

  const WholeKernel::Work& work_;
  std::vector<Loop> loops_;
  int threads_;
  std::map<size_t, Shared> shared_;
  std::vector<Register> registers_;
  size_t register_count_ = 0;
  std::string text_;
};

}  // namespace

std::optional<WholeKernel> WholeKernel::write(const Work& work, const hardware::Properties& card) {
  WholeKernel kernel;
  kernel.type_ = work.type;
  kernel.rows_ = work.rows;
  kernel.update_ = work.update;
  int64_t bytes = work.update != nullptr ? kInlineUpdateBytes : 0;
  for (const auto& [number, array] : work.arrays) {
    if (array.kind == Array::kInternal) continue;
    kernel.roles_.resize(std::max(kernel.roles_.size(), array.position + 1));
    kernel.roles_[array.position] = array.kind == Array::kNumber ? kValue : kIn;
    bytes += room_for(sizeof(double), array.kind == Array::kArgument, card);
  }
  constexpr size_t kOwnParameters = 5;
  constexpr size_t kMostTensors =
      Kernel::kMostParameters - kOwnParameters - kInlineUpdateParameters;
  if (kernel.roles_.size() > kMostTensors || bytes > card.argument_bytes) return std::nullopt;

  std::vector<Loop> loops;
  int64_t widest = 32;
  for (std::span rest = work.steps; !rest.empty();) {
    rest = rest.subspan(loops.emplace_back(rest).steps().size());
    widest = std::max(widest, count_of(loops.back().sizes()));
  }
  kernel.loops_ = loops.size();
  kernel.threads_ = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(widest, kThreads)));
  if (loops.size() > kMostLoops) return std::nullopt;
  for (const Step& step : work.steps) {
    for (const Place& place : step.writes) {
      const Array& array = work.arrays.at(place.array);
      if (array.kind == Array::kArgument) kernel.roles_[array.position] = kOut;
    }
  }
  Writer writer(work, std::move(loops), kernel.threads_);
  const int64_t shared = writer.lay_out_shared();
  if (shared * static_cast<int64_t>(element_size(work.type)) > kMostShared) return std::nullopt;
  kernel.body_ = writer.body(shared);
  return kernel;
}

bool WholeKernel::is_new() const { return !has_been_written(body_); }

void WholeKernel::keep() { source_ = written_template("whole_graph", step_helpers(), body_); }

void WholeKernel::launch(std::span<const Tensor* const> tensors, const Launch* update) const {
  Kernel kernel(source_);
  kernel.type("T", type_).include(formula_functions());
  if (type_ == kFloat64) kernel.include(kNoSpills);
  for (size_t i = 0; i < roles_.size(); ++i) {
    const char* name = numbered('a', i);
    if (roles_[i] == kIn) kernel.in(name, *tensors[i]);
    if (roles_[i] == kOut) kernel.out(name, *tensors[i]);
    if (roles_[i] == kValue) kernel.number(name, host_value(*tensors[i]), type_);
  }
  if (update_ != nullptr) update_->describe(*update, type_, kernel);
  kernel.launch(rows_, threads_);
}

}  // namespace keen::detail::gpu
