#pragma once

#include <keen/nn/module.h>

#include <functional>

namespace keen::detail {

/// Goes through a module and all within it, with each member's whole path. As in PyTorch, a
/// module's own tensors come before those of its modules.
struct Traversal final : private MemberVisitor {
  template <class Member>
  using Callback = std::function<void(const std::string& path, Member& member)>;
  Callback<nn::Module> on_module;
  Callback<Tensor> on_parameter;
  Callback<Tensor> on_buffer;
  bool only_persistent = false;

  void run(const nn::Module& module, const std::string& prefix = "") {
    prefix_ = prefix;
    const_cast<nn::Module&>(module).visit_members(*this);
    for (const auto& [path, member] : std::exchange(modules_, {})) {
      if (on_module) on_module(path, *member);
      run(*member, path + ".");
    }
  }

 private:
  void visit(const std::string& name, nn::Module& module) override {
    modules_.emplace_back(prefix_ + name, &module);
  }
  void visit(const std::string& name, nn::Parameter& parameter) override {
    if (on_parameter && parameter.defined()) on_parameter(prefix_ + name, parameter);
  }
  void visit(const std::string& name, nn::Buffer& buffer) override {
    if (on_buffer && buffer.defined() && (buffer.persistent() || !only_persistent))
      on_buffer(prefix_ + name, buffer);
  }

  std::string prefix_;
  std::vector<std::pair<std::string, nn::Module*>> modules_;
};

/// Gives a parameter or a buffer the memory of `value`, and drops its gradient. If that is
/// quantised, it is frozen.
void give_memory(const Tensor& member, const Tensor& value);

/// The type's name as its user wrote it: "Conv2d", "Net".
std::string short_name_of(const std::type_info& type);

}  // namespace keen::detail
