// The large products, straight from oneDNN. LibTorch's come from MKL, which is slow on AMD's
// processors, so there this is the harder peer.

#include <oneapi/dnnl/dnnl.hpp>

#include "worker.h"

namespace bench {
namespace {

Instance product(int64_t n, bool as_primitive) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::memory::desc square({n, n}, dnnl::memory::data_type::f32,
                                  dnnl::memory::format_tag::ab);
  const dnnl::memory a(square, engine);
  const dnnl::memory b(square, engine);
  const dnnl::memory c(square, engine);
  const auto data = [](const dnnl::memory& memory) {
    return static_cast<float*>(memory.get_data_handle());
  };
  std::ranges::copy(random_values(n * n, 1), data(a));
  std::ranges::transform(random_values(n * n, 2, 0.1F), data(b),
                         [](float value) { return value + 1; });

  const dnnl::matmul primitive(dnnl::matmul::primitive_desc(engine, square, square, square));
  const dnnl::stream stream(engine);
  const auto run = [=](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (as_primitive) {
        primitive.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
      } else {
        dnnl::sgemm('N', 'N', n, n, n, 1, data(a), n, data(b), n, 0, data(c), n);
      }
    }
  };
  const auto result = [=] {
    run(1);
    return std::vector<float>(data(c), data(c) + n * n);
  };
  return {run, result};
}

}  // namespace
}  // namespace bench

int main() {
  bench::Side side;
  for (const int64_t n : {256, 1024, 2048}) {
    for (const bool as_primitive : {true, false}) {
      side.workloads.push_back({"matmul_" + std::to_string(n), as_primitive ? "primitive" : "sgemm",
                                [=] { return bench::product(n, as_primitive); }});
    }
  }
  return bench::serve(side);
}
