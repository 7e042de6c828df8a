#include <keen/ops/cpu/onednn.h>

#include <absl/functional/function_ref.h>
#include <keen/core/counters.h>
#include <keen/core/fail.h>
#include <keen/core/logging.h>
#include <keen/core/pool.h>
#include <keen/device/cpu/isa.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/aids.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

namespace keen::detail::onednn {
namespace {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

Type type_of(Dtype dtype) { return dtype == kBFloat16 ? Type::bf16 : Type::f32; }

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

/// Workspaces come from Keen's pool, which also lets several threads run one primitive at once.
dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

struct Argument {
  int role;
  const void* data;
};

/// A primitive, ready to run on plain pointers.
class Step {
 public:
  Step() = default;
  explicit Step(const dnnl::primitive_desc_base& description)
      : description_(description), primitive_(description.get()) {}

  explicit operator bool() const { return static_cast<bool>(primitive_); }

  Layout layout(int role) const { return description_.query_md(dnnl::query::exec_arg_md, role); }

  void run(std::initializer_list<Argument> arguments) const {
    constexpr size_t kMost = 5;
    std::array<dnnl::memory, kMost> memories;
    std::array<dnnl_exec_arg_t, kMost> list{};
    int count = 0;
    const auto add = [&](Argument argument) {
      if (argument.data == nullptr) return;
      memories[count] =
          dnnl::memory(layout(argument.role), engine(), const_cast<void*>(argument.data));
      list[count] = {argument.role, memories[count].get()};
      ++count;
    };
    const Scratch<std::byte> workspace(
        static_cast<int64_t>(layout(DNNL_ARG_SCRATCHPAD).get_size()));
    for (const Argument argument : arguments) add(argument);
    add({DNNL_ARG_SCRATCHPAD, workspace.data()});
    dnnl::stream stream(engine());
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(), count, list.data()),
        "could not execute a primitive");
    stream.wait();
  }

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

/// A problem's primitive, which is empty if oneDNN has no fast one, and the reordering of weights
/// to or from the layout that it wants.
struct Plan {
  Step main;
  Step reorder;
  /// Equal for equal layouts, as a PackedWeight's form.
  int64_t form = 0;
  std::string name = {};
};

enum Problem : uint8_t { kForward, kInputGradient, kWeightGradient, kProduct };
using Key = std::array<int64_t, 18>;

constexpr size_t kMostPlans = 1024;
constexpr size_t kMostLayouts = 4096;

/// oneDNN caches its primitives too, but finding one there costs more than a small convolution.
std::shared_ptr<const Plan> cached_plan(Key key, absl::FunctionRef<Plan()> make) {
  struct Entry {
    std::shared_ptr<const Plan> plan;
    uint64_t last_use;
  };
  static std::mutex mutex;
  static uint64_t clock = 0;
  // Abseil's tables do not survive a failed allocation.
  static auto* const plans = new std::map<Key, Entry>;
  share_thread_count();
  key.back() = omp_get_max_threads();
  const std::scoped_lock lock(mutex);
  if (const auto found = plans->find(key); found != plans->end()) {
    found->second.last_use = ++clock;
    return found->second.plan;
  }
  count(Counter::kLibraryPlans);
  if (plans->size() == kMostPlans) {
    plans->erase(std::ranges::min_element(*plans, {},
                                          [](const auto& each) { return each.second.last_use; }));
  }
  return plans->emplace(key, Entry{std::make_shared<const Plan>(make()), ++clock})
      .first->second.plan;
}

bool is_fast(const dnnl::primitive_desc_base& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

Dims pair_of(Size2 size, int64_t less = 0) { return {size.h - less, size.w - less}; }

/// The caller holds the lock of the plans.
int64_t form_of(const Layout& layout) {
  static auto* const known = new std::vector<Layout>;
  // A number is never given out again, since a weight may still be packed under it.
  static int64_t first = PackedWeight::kLibrary;
  if (const auto found = std::ranges::find(*known, layout); found != known->end())
    return first + (found - known->begin());
  if (known->size() == kMostLayouts) {
    first += std::ssize(*known);
    known->clear();
  }
  known->push_back(layout);
  return first + std::ssize(*known) - 1;
}

Plan plan_convolution(Type type, Problem problem, const ImagePair& p, int64_t groups,
                      bool has_bias) {
  const Layout x({p.batch, p.in_channels, p.in.h, p.in.w}, type, Tag::nhwc);
  const Layout y({p.batch, p.out_channels, p.out.h, p.out.w}, type, Tag::nhwc);
  Dims weight_sizes{p.out_channels / groups, p.in_channels / groups, p.kernel.h, p.kernel.w};
  if (groups > 1) weight_sizes.insert(weight_sizes.begin(), groups);
  const Layout plain(weight_sizes, type, groups > 1 ? Tag::goihw : Tag::oihw);
  const Layout weight(weight_sizes, type, Tag::any);
  const Layout bias = has_bias ? Layout({p.out_channels}, type, Tag::a) : Layout();
  const Dims stride = pair_of(p.stride);
  const Dims gaps = pair_of(p.dilation, 1);
  const Dims padding = pair_of(p.padding);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  const dnnl::convolution_forward::primitive_desc forward(
      engine(), dnnl::prop_kind::forward_training, kDirect, x, weight, bias, y, stride, gaps,
      padding, padding, attributes(), /*allow_empty=*/true);
  dnnl::primitive_desc_base description = forward;
  if (forward && problem == kInputGradient) {
    description = dnnl::convolution_backward_data::primitive_desc(engine(), kDirect, x, weight, y,
                                                                  stride, gaps, padding, padding,
                                                                  forward, attributes(), true);
  } else if (forward && problem == kWeightGradient) {
    description = dnnl::convolution_backward_weights::primitive_desc(
        engine(), kDirect, x, weight, y, stride, gaps, padding, padding, forward, attributes(),
        true);
  }
  if (!is_fast(description)) return {};

  const Step main(description);
  const bool writes = problem == kWeightGradient;
  const Layout wanted = main.layout(writes ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS);
  return {main,
          Step(dnnl::reorder::primitive_desc(engine(), writes ? wanted : plain, engine(),
                                             writes ? plain : wanted, attributes())),
          form_of(wanted), std::string("oneDNN ") + description.impl_info_str()};
}

Packing packed_for(const Plan& plan, const void* weight, PackedWeight* kept) {
  return {
      kept, plan.form, static_cast<int64_t>(plan.reorder.layout(DNNL_ARG_TO).get_size()),
      [&](void* memory) { plan.reorder.run({{DNNL_ARG_FROM, weight}, {DNNL_ARG_TO, memory}}); }};
}

[[noreturn]] void rethrow(const char* op, const dnnl::error& error) {
  fail(error.status == dnnl_out_of_memory ? ErrorKind::kMemory : ErrorKind::kDevice, op,
       "oneDNN failed: {}", error.what());
}

/// Calls `run(plan)`, unless there is none.
template <class Run>
bool with_plan(Dtype dtype, Problem problem, const ImagePair& p, int64_t groups, bool has_bias,
               const Run& run) {
  // oneDNN copies the padded image, and fails or stalls on windows that mostly miss the real one.
  if (std::max({p.stride.h, p.padding.h, p.dilation.h}) > p.in.h + p.kernel.h ||
      std::max({p.stride.w, p.padding.w, p.dilation.w}) > p.in.w + p.kernel.w) {
    return false;
  }
  // It spends about 100 ns on each row of the output, which very short ones never pay back.
  if (p.out.w <= 4 && p.in_channels / groups * p.kernel.h * p.kernel.w <= 32) return false;
  try {
    const Key key{problem,
                  p.batch,
                  p.in_channels,
                  p.out_channels,
                  p.in.h,
                  p.in.w,
                  p.kernel.h,
                  p.kernel.w,
                  p.stride.h,
                  p.stride.w,
                  p.padding.h,
                  p.padding.w,
                  p.dilation.h,
                  p.dilation.w,
                  groups,
                  has_bias,
                  static_cast<int64_t>(dtype)};
    const auto plan = cached_plan(
        key, [&] { return plan_convolution(type_of(dtype), problem, p, groups, has_bias); });
    if (!plan->main) return false;
    log_kernel(std::array{"conv2d", "conv2d_input_grad", "conv2d_weight_grad"}.at(problem),
               plan->name);
    run(*plan);
    return true;
  } catch (const dnnl::error& error) {
    rethrow("conv2d", error);
  }
}

/// A matrix as BLAS takes it: 'N' or 'T' and the distance between its lines, or 0 if it is neither.
std::pair<char, int64_t> blas_form(const Matrix<float>& matrix, int64_t rows, int64_t columns) {
  if (matrix.column_stride == 1 && matrix.row_stride >= columns) return {'N', matrix.row_stride};
  if (matrix.row_stride == 1 && matrix.column_stride >= rows) return {'T', matrix.column_stride};
  return {0, 0};
}

}  // namespace

bool has_bfloat16() {
  constexpr auto kNeeded = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool has =
      chosen_isa() == Isa::kAvx512 &&
      (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kNeeded) == kNeeded;
  return has;
}

bool multiply(const ConvertingProduct& p, const StoredMatrix& a, const StoredMatrix& b) {
  const auto is_plain = [](const StoredMatrix& x, int64_t rows, int64_t columns) {
    return blas_form({nullptr, x.row_stride, x.column_stride}, rows, columns).first != 0;
  };
  // Each new shape costs a compilation, which a small product would never pay back.
  if (std::min({p.m, p.n, p.k}) < 16 || p.m * p.n * p.k < 1 << 20 || !is_plain(a, p.m, p.k) ||
      !is_plain(b, p.k, p.n))
    return false;
  try {
    const Key key{kProduct,
                  p.m,
                  p.n,
                  p.k,
                  a.row_stride,
                  a.column_stride,
                  b.row_stride,
                  b.column_stride,
                  p.bias != nullptr,
                  static_cast<int64_t>(p.dtype)};
    const auto plan = cached_plan(key, [&]() -> Plan {
      const Type type = type_of(p.dtype);
      const dnnl::matmul::primitive_desc description(
          engine(), Layout({p.m, p.k}, type, Dims{a.row_stride, a.column_stride}),
          Layout({p.k, p.n}, type, Dims{b.row_stride, b.column_stride}),
          p.bias != nullptr ? Layout({1, p.n}, Type::f32, Tag::ab) : Layout(),
          Layout({p.m, p.n}, type, Tag::ab), attributes(), /*allow_empty=*/true);
      if (!is_fast(description)) return {};
      return {Step(description), {}, 0, std::string("oneDNN ") + description.impl_info_str()};
    });
    if (!plan->main) return false;
    log_kernel("matmul", plan->name);
    plan->main.run({{DNNL_ARG_SRC, a.data},
                    {DNNL_ARG_WEIGHTS, b.data},
                    {DNNL_ARG_BIAS, p.bias},
                    {DNNL_ARG_DST, p.c}});
    return true;
  } catch (const dnnl::error& error) {
    rethrow("matmul", error);
  }
}

// At these sizes sgemm is as fast as the matmul primitive with AVX-512, and faster with AVX2.
bool multiply(const Product<float>& p) {
  constexpr int64_t kLeast = 384;
  if (std::min({p.m, p.n, p.k}) < kLeast) return false;
  const auto [a_form, a_stride] = blas_form(p.a, p.m, p.k);
  const auto [b_form, b_stride] = blas_form(p.b, p.k, p.n);
  if (a_form == 0 || b_form == 0) return false;
  parallel_for(p.addend != nullptr ? p.m : 0, grain_for(p.n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::memmove(p.c + row * p.c_stride, p.addend + row * p.addend_stride, p.n * sizeof(float));
    }
  });
  share_thread_count();
  const dnnl_status_t status =
      dnnl_sgemm(a_form, b_form, p.m, p.n, p.k, p.subtracts ? -1 : 1, p.a.data, a_stride, p.b.data,
                 b_stride, p.addend != nullptr ? 1 : 0, p.c, p.c_stride);
  return status == dnnl_success;
}

template <class T>
bool convolve(const ImagePair& images, int64_t groups, const T* x, const T* weight, const T* bias,
              T* y, PackedWeight* packed) {
  return with_plan(kDtypeOf<T>, kForward, images, groups, bias != nullptr, [&](const Plan& plan) {
    const Packing weights = packed_for(plan, weight, packed);
    plan.main.run({{DNNL_ARG_SRC, x},
                   {DNNL_ARG_WEIGHTS, weights.data<void>()},
                   {DNNL_ARG_BIAS, bias},
                   {DNNL_ARG_DST, y}});
  });
}

template <class T>
bool input_gradient(const ImagePair& images, int64_t groups, const T* dy, const T* weight, T* dx,
                    PackedWeight* packed) {
  // oneDNN spreads the input's channels over a vector, and so few would leave most of it idle.
  if (images.in_channels <= 4) return false;
  return with_plan(kDtypeOf<T>, kInputGradient, images, groups, false, [&](const Plan& plan) {
    const Packing weights = packed_for(plan, weight, packed);
    plan.main.run({{DNNL_ARG_DIFF_DST, dy},
                   {DNNL_ARG_WEIGHTS, weights.data<void>()},
                   {DNNL_ARG_DIFF_SRC, dx}});
  });
}

template <class T>
bool weight_gradient(const ImagePair& images, int64_t groups, const T* x, const T* dy, T* dweight) {
  return with_plan(kDtypeOf<T>, kWeightGradient, images, groups, false, [&](const Plan& plan) {
    const Scratch<std::byte> room(
        static_cast<int64_t>(plan.reorder.layout(DNNL_ARG_FROM).get_size()));
    plan.main.run(
        {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_DIFF_WEIGHTS, room.data()}});
    plan.reorder.run({{DNNL_ARG_FROM, room.data()}, {DNNL_ARG_TO, dweight}});
  });
}

template bool convolve(const ImagePair&, int64_t, const float*, const float*, const float*, float*,
                       PackedWeight*);
template bool input_gradient(const ImagePair&, int64_t, const float*, const float*, float*,
                             PackedWeight*);
template bool weight_gradient(const ImagePair&, int64_t, const float*, const float*, float*);
template bool convolve(const ImagePair&, int64_t, const BFloat16*, const BFloat16*, const BFloat16*,
                       BFloat16*, PackedWeight*);
template bool input_gradient(const ImagePair&, int64_t, const BFloat16*, const BFloat16*, BFloat16*,
                             PackedWeight*);
template bool weight_gradient(const ImagePair&, int64_t, const BFloat16*, const BFloat16*,
                              BFloat16*);

}  // namespace keen::detail::onednn
