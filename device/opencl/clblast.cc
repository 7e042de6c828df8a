#include <keen/device/opencl/clblast.h>

#include <keen/core/fail.h>
#include <keen/device/opencl/buffers.h>

#include <algorithm>
#include <mutex>

#ifdef KEEN_BUILDS_CLBLAST
#include <clblast_c.h>
#endif

namespace keen::detail::opencl {

#ifdef KEEN_BUILDS_CLBLAST

namespace {

struct Clblast {
  Library library{kSearch, {"libclblast.so.1"}};
  KEEN_IMPORT(CLBlastSgemm);
  KEEN_IMPORT(CLBlastDgemm);
  KEEN_IMPORT(CLBlastSgemmStridedBatched);
  KEEN_IMPORT(CLBlastDgemmStridedBatched);
};

const Clblast& clblast() {
  static const auto* const table = new Clblast;
  return *table;
}

/// A smaller product gains less than the library's several launches cost, and its first call
/// compiles for seconds.
constexpr int64_t kLeastSide = 128;

template <class T, class Single, class Batched>
CLBlastStatusCode enqueue(cl_command_queue queue, const hardware::Product& product, Single single,
                          Batched batched) {
  const auto& [dtype, batches, m, n, k, a, b, c] = product;
  const auto way = [](const hardware::Matrices& x) {
    return x.is_transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
  };
  const auto buffer = [](const hardware::Matrices& x) { return locate(x.data).buffer; };
  const auto first = [](const hardware::Matrices& x) { return locate(x.data).offset / sizeof(T); };
  if (batches == 1) {
    return single(CLBlastLayoutRowMajor, way(a), way(b), m, n, k, T{1}, buffer(a), first(a),
                  a.line_stride, buffer(b), first(b), b.line_stride, T{0}, buffer(c), first(c),
                  c.line_stride, &queue, nullptr);
  }
  return batched(CLBlastLayoutRowMajor, way(a), way(b), m, n, k, T{1}, buffer(a), first(a),
                 a.line_stride, a.batch_stride, buffer(b), first(b), b.line_stride, b.batch_stride,
                 T{0}, buffer(c), first(c), c.line_stride, c.batch_stride, batches, &queue,
                 nullptr);
}

/// Its kernels index a buffer with an int.
bool is_within_reach(const hardware::Product& product, const hardware::Matrices& x) {
  const int64_t lines = std::max({product.m, product.n, product.k});
  return locate(x.data).offset / 4 + product.batches * x.batch_stride + lines * x.line_stride <
         INT32_MAX;
}

}  // namespace

bool multiply_in_clblast(cl_command_queue queue, const hardware::Product& product) {
  if ((product.dtype != kFloat32 && product.dtype != kFloat64) ||
      std::min({product.m, product.n, product.k}) < kLeastSide ||
      !is_within_reach(product, product.a) || !is_within_reach(product, product.b) ||
      !is_within_reach(product, product.c) || !clblast().library.usable())
    return false;
  // In older versions, its cache of programs is not safe for threads.
  static std::mutex mutex;
  static bool cannot_build = false;
  const std::scoped_lock lock(mutex);
  if (cannot_build) return false;
  const Clblast& library = clblast();
  const CLBlastStatusCode status =
      product.dtype == kFloat32
          ? enqueue<float>(queue, product, library.CLBlastSgemm, library.CLBlastSgemmStridedBatched)
          : enqueue<double>(queue, product, library.CLBlastDgemm,
                            library.CLBlastDgemmStridedBatched);
  cannot_build = status == CLBlastOpenCLBuildProgramFailure;
  // Its tuning may not fit the device, or its temporary copies the memory.
  for (const CLBlastStatusCode excuse :
       {CLBlastOpenCLBuildProgramFailure, CLBlastOpenCLOutOfResources, CLBlastInvalidBufferSize,
        CLBlastTempBufferAllocFailure, CLBlastInvalidLocalMemUsage, CLBlastInvalidLocalThreadsTotal,
        CLBlastInvalidLocalThreadsDim, CLBlastNoDoublePrecision, CLBlastNotImplemented}) {
    if (status == excuse) return false;
  }
  if (status != CLBlastSuccess) {
    fail(ErrorKind::kDevice, "CLBlast",
         "a product failed with the code {}; KEEN_OPENCL_LIBRARIES=0 makes Keen use only its own "
         "kernels",
         static_cast<int>(status));
  }
  return true;
}

std::string describe_clblast() {
  const Library& library = clblast().library;
  return library.usable() ? library.path() : "not available: " + library.problem();
}

#else

bool multiply_in_clblast(cl_command_queue /*queue*/, const hardware::Product& /*product*/) {
  return false;
}

std::string describe_clblast() { return "not available: this Keen was built without its header"; }

#endif

}  // namespace keen::detail::opencl
