#include <keen/onnx/import/node_call.h>
#include <keen/ops/einsum.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/matmul.h>

namespace keen::detail::onnx {
namespace {

Tensor multiply(const NodeCall& c) {
  // The third input is a bias, which fuse_patterns() has found.
  if (c.is_given(2)) return linear(c[0], c[1].t(), c[2]);
  return matmul(for_arithmetic(c[0]), for_arithmetic(c[1])).to(c[0].dtype());
}

Tensor gemm(const NodeCall& c) {
  const Tensor a = for_arithmetic(c.flag("transA") ? c[0].t() : c[0]);
  const Tensor weight = for_arithmetic(c.flag("transB") ? c[1] : c[1].t());
  const double alpha = c.real("alpha");
  const double beta = c.real("beta");
  if (a.dim() != 2) c.refuse("expected matrices, but got {}", a.sym_sizes());
  const Tensor addend = c.is_given(2) && beta != 0 ? for_arithmetic(c[2]) : Tensor();
  if (alpha == 1 && (beta == 1 || !addend.defined()))
    return linear(a, weight, addend).to(c[0].dtype());
  const Tensor scaled = linear(a, weight) * alpha;
  return (addend.defined() ? scaled + addend * beta : scaled).to(c[0].dtype());
}

}  // namespace

void add_products(Importers& table) {
  using C = const NodeCall&;
  table.add("MatMul", &multiply);
  table.add("Gemm", &gemm);
  table.add("Einsum", [](C c) {
    return einsum(c.get<std::string>("equation"), c.tensors()).to(c[0].dtype());
  });
  table.add("Det", [](C c) { return c[0].det(); });
}

}  // namespace keen::detail::onnx
