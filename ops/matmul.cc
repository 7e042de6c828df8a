#include <keen/ops/matmul.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/matmul.h>

namespace keen {
namespace {

using detail::call;
using detail::DimSpan;
using detail::fail;
using detail::MatmulOp;
using detail::sizes_of;

/// Calls `multiply` on the rows of x [..., n] as one matrix.
template <class Multiply>
Tensor on_rows(const Tensor& x, const Multiply& multiply) {
  if (x.dim() == 2) return multiply(x);
  Shape shape = x.sym_sizes();
  shape.pop_back();
  const Tensor product = multiply(x.reshape({detail::product(shape), x.sym_size(-1)}));
  shape.push_back(product.sym_size(1));
  return detail::as_new(product.view(shape));
}

DimSpan batch_sizes(const Tensor& x) { return sizes_of(x).first(x.dim() - 2); }

/// x as [product(batch), rows, columns].
Tensor as_batch(const Tensor& x, Shape batch) {
  const Shape flat{detail::product(batch), x.sym_size(-2), x.sym_size(-1)};
  if (detail::same(sizes_of(x), flat)) return x;
  batch.push_back(flat[1]);
  batch.push_back(flat[2]);
  return x.expand(batch).reshape(flat);
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  if (b.dim() == 1) return multiply(a, b.unsqueeze(1)).squeeze(-1);
  if (b.dim() == 2)
    return on_rows(a, [&](const Tensor& rows) { return call(MatmulOp{}, rows, b); });
  if (a.dim() == 1) return multiply(a.unsqueeze(0), b).squeeze(-2);
  Shape shape = detail::broadcast_shapes("matmul", batch_sizes(a), batch_sizes(b));
  Tensor product = call(MatmulOp{}, as_batch(a, shape), as_batch(b, shape));
  if (shape.size() == 1) return product;
  shape.push_back(a.sym_size(-2));
  shape.push_back(b.sym_size(-1));
  return product.view(shape);
}

Tensor multiply_at_rank(const char* op, int64_t rank, const Tensor& a, const Tensor& b) {
  if (detail::autocasts()) {
    return rank == 1 ? detail::promoting(multiply_at_rank, op, rank, a, b)
                     : detail::narrowing(multiply_at_rank, op, rank, a, b);
  }
  return detail::as_op(op, [&] {
    detail::check_rank(op, "first operand", a, rank);
    detail::check_rank(op, "second operand", b, rank);
    return rank == 1 ? matmul(a, b) : call(MatmulOp{}, a, b);
  });
}

Tensor add_product(const char* op, Tensor (*multiply)(const Tensor&, const Tensor&),
                   const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  if (detail::autocasts())
    return detail::narrowing(add_product, op, multiply, x, a, b, beta, alpha);
  return detail::as_op(op, [&] {
    detail::check_same_dtype(op, x, a, b);
    return detail::computing_wide(a, [&](const Tensor& wide) {
      Tensor product = multiply(wide, b.to(wide.dtype()));
      Tensor addend = x.expand_as(product);
      if (beta.to<double>() == 0) addend = addend.masked_fill(tensor(true), 0);
      if (alpha.to<double>() != 1)
        product = std::move(product) * detail::as_setting(op, alpha, x.dtype());
      return add(std::move(product), addend, detail::as_setting(op, beta, x.dtype()));
    });
  });
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (detail::autocasts()) return detail::narrowing(matmul, a, b);
  return detail::as_op("matmul", [&] {
    if (a.dim() == 2 && b.dim() == 2) return call(MatmulOp{}, a, b);
    if (a.dim() == 0 || b.dim() == 0) {
      fail(ErrorKind::kShape, "matmul", "cannot multiply {} by {}: both need a dimension; use *",
           a.sym_sizes(), b.sym_sizes());
    }
    const Dim b_inner = b.sym_size(b.dim() == 1 ? 0 : -2);
    if (!detail::same(a.sym_size(-1), b_inner)) {
      fail(ErrorKind::kShape, "matmul", "cannot multiply {} by {}: inner sizes {} and {} differ",
           a.sym_sizes(), b.sym_sizes(), a.sym_size(-1), b_inner);
    }
    return detail::as_new(multiply(a, b));
  });
}

Tensor mm(const Tensor& a, const Tensor& b) { return multiply_at_rank("mm", 2, a, b); }
Tensor bmm(const Tensor& a, const Tensor& b) { return multiply_at_rank("bmm", 3, a, b); }
Tensor dot(const Tensor& a, const Tensor& b) { return multiply_at_rank("dot", 1, a, b); }

Tensor outer(const Tensor& a, const Tensor& b) {
  return detail::as_op("outer", [&] {
    detail::check_rank("outer", "first operand", a, 1);
    detail::check_rank("outer", "second operand", b, 1);
    return a.unsqueeze(1) * b;
  });
}

Tensor mv(const Tensor& a, const Tensor& b) {
  return detail::as_op("mv", [&] {
    detail::check_rank("mv", "first operand", a, 2);
    detail::check_rank("mv", "second operand", b, 1);
    return matmul(a, b);
  });
}

Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  return add_product("addmm", &mm, x, a, b, beta, alpha);
}

Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  return add_product("baddbmm", &bmm, x, a, b, beta, alpha);
}

Tensor addmv(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  return add_product("addmv", &mv, x, a, b, beta, alpha);
}

Tensor kron(const Tensor& a, const Tensor& b) {
  return detail::as_op("kron", [&] {
    Shape outer;
    Shape inner;
    Shape shape;
    for (int64_t dim = -std::max(a.dim(), b.dim()); dim < 0; ++dim) {
      const Dim of_a = -dim <= a.dim() ? a.sym_size(dim) : Dim(1);
      const Dim of_b = -dim <= b.dim() ? b.sym_size(dim) : Dim(1);
      for (const Dim size : {of_a, Dim(1)}) outer.push_back(size);
      for (const Dim size : {Dim(1), of_b}) inner.push_back(size);
      shape.push_back(of_a * of_b);
    }
    return detail::reshaped(a.view(outer) * b.view(inner), shape);
  });
}

Tensor linalg_cross(const Tensor& a, const Tensor& b, int64_t dim) {
  if (detail::autocasts()) return detail::promoting(linalg_cross, a, b, dim);
  return detail::as_op("linalg_cross", [&] {
    detail::check_same_dtype("linalg_cross", a, b);
    if (a.dim() != b.dim() || !detail::same(a.sym_size(dim), 3) ||
        !detail::same(b.sym_size(dim), 3)) {
      fail(ErrorKind::kShape, "linalg_cross",
           "expected one rank and the size 3 in dimension {}, but got {} and {}", dim,
           a.sym_sizes(), b.sym_sizes());
    }
    return detail::computing_wide(a, [&](const Tensor& wide) {
      const auto part = [&](int64_t i, int64_t j) {
        return wide.narrow(dim, i, 1) * b.narrow(dim, j, 1) -
               wide.narrow(dim, j, 1) * b.narrow(dim, i, 1);
      };
      return cat({part(1, 2), part(2, 0), part(0, 1)}, dim);
    });
  });
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (detail::autocasts()) return detail::narrowing(linear, x, weight, bias);
  return detail::as_op("linear", [&] {
    detail::check_rank("linear", "weight", weight, 2);
    if (x.dim() == 0 || !detail::same(x.sym_size(-1), weight.sym_size(1))) {
      fail(ErrorKind::kShape, "linear", "the weight {} expects {} input features, but got {}",
           weight.sym_sizes(), weight.sym_size(1), x.sym_sizes());
    }
    if (bias.defined() && !detail::same(sizes_of(bias), Shape{weight.sym_size(0)})) {
      detail::check_same_dtype("linear", x, weight, bias);
      return detail::computing_wide(x, [&](const Tensor& wide) {
        Tensor product = linear(wide, weight.to(wide.dtype()));
        if (!detail::broadcasts_to(sizes_of(bias), sizes_of(product))) {
          fail(ErrorKind::kShape, "linear",
               "expected a bias of shape [{}], or one that broadcasts to {}, but got {}",
               weight.sym_size(0), product.sym_sizes(), bias.sym_sizes());
        }
        return std::move(product) + bias;
      });
    }
    const MatmulOp op{.transpose_b = true};
    return on_rows(x, [&](const Tensor& rows) {
      return bias.defined() ? call(op, rows, weight, bias) : call(op, rows, weight);
    });
  });
}

}  // namespace keen
