// A module's tensors by name, out and in.

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/traversal.h>
#include <keen/ops/packed.h>

#include <map>
#include <set>

namespace keen::nn {
namespace {

using detail::fail;
using detail::header_of;

constexpr const char* kOp = "load_state_dict";

/// The parameters and the buffers themselves, so that tied ones are the same Tensor.
StateDict members_of(const Module& module) {
  StateDict members;
  detail::Traversal traversal;
  traversal.only_persistent = true;
  traversal.on_parameter = traversal.on_buffer = [&](const std::string& path, const Tensor& x) {
    if (members.contains(path) && !members[path].is_same(x))
      fail(ErrorKind::kValue, "KEEN_MODULE", "two different tensors have the key {}", path);
    members[path] = x;
  };
  traversal.run(module);
  return members;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.is_same(b)) return true;
  const Tensor wide = a.detach().to(a.dtype() == kFloat64 ? kFloat64 : kFloat32);
  return wide.allclose(b.detach().to(wide.options()), 0, 0, /*equal_nan=*/true);
}

/// What a load will write.
struct Plan {
  Plan(const Module& module, const StateDict& state, const LoadStateOptions& options) {
    StateDict members = members_of(module);
    std::map<const detail::Header*, std::string> first_names;
    for (const auto& [name, member] : members) {
      if (state.contains(name)) first_names.emplace(&header_of(member), name);
    }
    // Python's safetensors stores a tied weight under one of its names, and older checkpoints have
    // no counts of batches.
    for (const std::string& name : members.keys()) {
      const bool is_optional =
          first_names.contains(&header_of(members[name])) || name.ends_with("num_batches_tracked");
      if (is_optional && !state.contains(name)) members.erase(name);
    }
    differences = detail::check_state(kOp, members, state, options.strict);

    for (const auto& [name, member] : members) {
      if (!state.contains(name)) continue;
      const Tensor& value = state[name];
      if ((member.device().is_meta() && !options.assign) || value.device().is_meta())
        fail(ErrorKind::kDevice, kOp, "{} is on meta, where tensors have no values", name);
      if (options.assign && member.is_floating_point() != value.is_floating_point())
        fail(ErrorKind::kDtype, kOp, "{} is {}, and cannot become {}", name, member.dtype(),
             value.dtype());
      if (!options.assign &&
          detail::is_expanded(header_of(member).sizes(), header_of(member).strides())) {
        fail(ErrorKind::kAliasing, kOp,
             "{} is expanded, so its elements overlap; make it from a clone()", name);
      }
      const std::string& first = first_names.at(&header_of(member));
      if (first == name) {
        copies.emplace_back(member, value);
      } else if (!same_values(state[first], value)) {
        fail(ErrorKind::kValue, kOp, "{} and {} are one tensor, but were given different values",
             first, name);
      }
    }
  }

  StateDifferences differences;
  std::vector<std::pair<Tensor, Tensor>> copies;
};

}  // namespace

StateDict Module::state_dict() const {
  StateDict state = members_of(*this);
  for (auto& [name, tensor] : state) tensor = tensor.detach();
  return state;
}

void Module::check_state_dict(const StateDict& state) const { Plan(*this, state, {}); }

StateDifferences Module::load_state_dict(const StateDict& state,
                                         const LoadStateOptions& options) const {
  Plan plan(*this, state, options);
  const NoGradGuard no_grad;
  if (options.assign) {
    detail::refuse_in_trace(kOp, "assign the weights before it");
    // A value may be another member, which is about to change.
    for (auto& [member, value] : plan.copies) value = value.detach();
    for (const auto& [member, value] : plan.copies) detail::give_memory(member, value);
    return std::move(plan.differences);
  }
  std::set<const detail::Storage*> written;
  for (const auto& [member, value] : plan.copies) written.insert(header_of(member).storage);
  for (auto& [member, value] : plan.copies) {
    if (written.contains(header_of(value).storage)) value = detail::clone_as_packed(value);
  }
  detail::as_op(kOp, [&] {
    for (const auto& [member, value] : plan.copies) member.copy_(value);
  });
  return std::move(plan.differences);
}

}  // namespace keen::nn
