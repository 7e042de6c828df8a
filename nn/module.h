#pragma once

#include <keen/io/state_dict.h>
#include <keen/nn/members.h>

#include <string>
#include <utility>
#include <vector>

namespace keen::nn {

/// A parameter or a buffer with its key, such as "blocks.3.fc.bias".
struct NamedTensor {
  std::string name;
  Tensor value;
};

/// A module with its path within an outer one, which owns it.
struct NamedModule {
  std::string name;
  Module* module;
};

struct LoadStateOptions {
  bool strict = true;  ///< Otherwise missing and unexpected keys are returned, and are no error.
  /// The module takes the given tensors' memory, with their dtypes, devices and quantisation, and
  /// copies nothing. So it may be made on meta, and a file's weights stay mapped.
  bool assign = false;
};

/// The base of every layer and model. A module is a plain struct with a forward() method, which
/// lists its members in KEEN_MODULE.
class Module {
 public:
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  /// Copying throws, since the copy would silently share the weights: see clone().
  Module(const Module& other);
  Module& operator=(const Module& other);
  virtual ~Module() = default;

  // These include the members' members, and give a tensor with several names once.
  std::vector<Tensor> parameters() const;
  std::vector<NamedTensor> named_parameters() const;
  std::vector<Tensor> buffers() const;
  std::vector<NamedTensor> named_buffers() const;

  /// This module, under the name "", and all within it, outer ones first.
  std::vector<NamedModule> named_modules();
  /// Those of them that are of the type M.
  template <class M = Module>
  std::vector<M*> modules() {
    std::vector<M*> found;
    for (const NamedModule& named : named_modules()) {
      if (auto* module = dynamic_cast<M*>(named.module)) found.push_back(module);
    }
    return found;
  }

  /// The parameters and the persistent buffers, under every name that they have. The tensors share
  /// their memory with the module's, and require no gradient.
  StateDict state_dict() const;
  /// Copies values into the module's tensors, converting dtypes and devices. A tied tensor needs
  /// only one of its names. If keys are missing, unexpected or misshapen, one error lists them all,
  /// and nothing has changed.
  StateDifferences load_state_dict(const StateDict& state,
                                   const LoadStateOptions& options = {}) const;
  /// Throws if load_state_dict() would.
  void check_state_dict(const StateDict& state) const;

  /// Moves every tensor, and converts those that are floating-point. Each parameter stays the same
  /// Tensor, so optimisers and ties keep working. If it throws, nothing has changed.
  void to(const TensorOptions& options);
  void to(Device device) { to({.device = device}); }
  void to(Dtype dtype) { to({.dtype = dtype}); }
  void to(Device device, Dtype dtype) { to({.dtype = dtype, .device = device}); }

  /// Makes every parameter's gradient undefined.
  void zero_grad() const;
  /// Thaws every parameter that is not quantised, or freezes it and drops its gradient.
  void requires_grad_(bool requires_grad = true) const;

  /// Sets the mode of this module and of all within it.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const {
    detail::note_use(*this);
    return training_;
  }

  /// Has `hook` called before, or after, each call of this module through operator(). Hooks run in
  /// the order in which they were added, and a clone() has none. Returns the number that
  /// remove_hook() takes.
  unsigned register_forward_pre_hook(ForwardHook hook);
  unsigned register_forward_hook(ForwardHook hook);
  void remove_hook(unsigned number);
  bool has_hooks() const { return hooks_.any; }

  /// KEEN_MODULE overrides this.
  virtual void visit_members(detail::MemberVisitor& visitor);

 protected:
  /// A layer whose keys are made at run time hides this with its own, since the KEEN_MODULE of a
  /// class derived from it could not list them.
  void visit_unnamed_members(detail::MemberVisitor& /*visitor*/) {}

 private:
  friend detail::Hooks;

  detail::OwnedHooks hooks_;
  bool training_ = true;
};

/// A copy with weights of its own, and no gradients. Weights that were tied are tied in the copy.
template <std::derived_from<Module> M>
M clone(const M& module) {
  detail::check_whole(typeid(module), typeid(M));
  const detail::CloneScope scope;
  M copy(module);
  detail::unshare_tensors(copy);
  return copy;
}

}  // namespace keen::nn

/// Lists a module's members: modules, parameters, buffers, and vectors and optionals of them. Their
/// names are the keys of its state. It also defines operator(), which calls forward(). A derived
/// module repeats it, with the inherited members too.
#define KEEN_MODULE(...)                                                                           \
  void visit_members(::keen::detail::MemberVisitor& keen_visitor) override {                       \
    KEEN_VISIT_MEMBERS(keen_visitor __VA_OPT__(, ) __VA_ARGS__);                                   \
  }                                                                                                \
  template <class... KeenArgs>                                                                     \
  auto operator()(KeenArgs&&... arguments)                                                         \
      ->decltype(::keen::detail::call_forward(*this, std::forward<KeenArgs>(arguments)...)) {      \
    return ::keen::detail::call_forward(*this, std::forward<KeenArgs>(arguments)...);              \
  }                                                                                                \
  template <class... KeenArgs>                                                                     \
  auto operator()(KeenArgs&&... arguments)                                                         \
      const->decltype(::keen::detail::call_forward(*this, std::forward<KeenArgs>(arguments)...)) { \
    return ::keen::detail::call_forward(*this, std::forward<KeenArgs>(arguments)...);              \
  }
