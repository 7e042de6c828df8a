#include <keen/nn/summary.h>

#include <fmt/ranges.h>
#include <keen/core/format.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/traversal.h>

#include <algorithm>
#include <array>
#include <map>
#include <ostream>

namespace keen {
namespace detail {
namespace {

using Outputs = std::map<const nn::Module*, std::string>;
using Row = std::array<std::string, 5>;

std::string with_commas(int64_t count) {
  std::string text = std::to_string(count);
  for (auto end = std::ssize(text) - 3; end > 0; end -= 3) text.insert(end, ",");
  return text;
}

int64_t count_of(const std::vector<Tensor>& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

/// The shapes that each module gave when it was first called.
Outputs outputs_of(const std::vector<nn::NamedModule>& modules, const std::function<void()>& call) {
  Outputs outputs;
  std::vector<std::pair<bool, unsigned>> modes_and_hooks;
  // It allocates, so it cannot be left to a destructor.
  const auto restore = [&] {
    for (size_t i = 0; i < modes_and_hooks.size(); ++i)
      modules[i].module->remove_hook(modes_and_hooks[i].second);
    // Outer modules come first, so each one's own mode is set last.
    for (size_t i = 0; i < modes_and_hooks.size(); ++i)
      modules[i].module->train(modes_and_hooks[i].first);
  };
  const auto note = [&](const nn::ForwardCall& seen) {
    std::vector<std::string> shapes;
    for (const Tensor& output : seen.outputs) {
      if (output.defined()) shapes.push_back(to_string(output.sizes()));
    }
    outputs.emplace(&seen.module, fmt::format("{}", fmt::join(shapes, " ")));
  };
  modes_and_hooks.reserve(modules.size());
  try {
    for (const auto& [name, module] : modules)
      modes_and_hooks.emplace_back(module->is_training(), module->register_forward_hook(note));
    modules.front().module->eval();
    const NoGradGuard no_grad;
    call();
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return outputs;
}

Row row_of(const nn::NamedModule& named, Outputs& outputs) {
  const nn::Module& module = *named.module;
  std::vector<std::string> own;
  Traversal traversal;
  traversal.on_parameter = [&](const std::string& path, const Tensor& parameter) {
    if (path.find('.') != std::string::npos) return;
    own.push_back(fmt::format("{} {}{}", path, parameter.sizes(),
                              parameter.requires_grad() ? "" : " frozen"));
  };
  traversal.run(module);
  const int64_t count = count_of(module.parameters());
  return {named.name, short_name_of(typeid(module)), outputs[&module],
          count > 0 ? with_commas(count) : "", fmt::format("{}", fmt::join(own, ", "))};
}

}  // namespace

std::string summarise(const nn::Module& module, const std::function<void()>& call) {
  const std::vector<nn::NamedModule> modules = const_cast<nn::Module&>(module).named_modules();
  Outputs outputs = call ? outputs_of(modules, call) : Outputs();
  std::vector<Row> rows{{"module", "type", call ? "output" : "", "parameters", ""}};
  for (const nn::NamedModule& named : modules) rows.push_back(row_of(named, outputs));
  std::array<size_t, 4> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }

  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}  {:<{}}  {:<{}}{:>{}}  {}", row[0], widths[0], row[1], widths[1],
                        row[2], call ? widths[2] + 2 : 0, row[3], widths[3], row[4]);
    text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n");
  }
  int64_t trainable = 0;
  int64_t bytes = 0;
  const std::vector<Tensor> parameters = module.parameters();
  for (const Tensor& parameter : parameters) {
    if (parameter.requires_grad()) trainable += parameter.numel();
    bytes += parameter.nbytes();
  }
  return text + fmt::format("{} parameters, {} trainable, {:.2f} MB\n",
                            with_commas(count_of(parameters)), with_commas(trainable),
                            static_cast<double>(bytes) / 1e6);
}

}  // namespace detail

std::ostream& nn::operator<<(std::ostream& out, const Module& module) {
  return out << summary(module);
}

}  // namespace keen
