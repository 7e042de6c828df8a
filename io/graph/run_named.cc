#include <keen/graph/graph.h>

#include <fmt/ranges.h>
#include <keen/core/fail.h>
#include <keen/graph/executable.h>
#include <keen/io/state_dict.h>

#include <algorithm>

namespace keen {

StateDict Graph::run_named(const StateDict& inputs) const {
  const detail::ir::Program& program = detail::ir::executable_of(*this).program();
  const std::vector<std::string>& names = program.input_names;
  const auto refuse = [&](const std::string& cause) {
    std::vector<std::string> wanted;
    for (const TensorSignature& input : signature().inputs) wanted.push_back(to_string(input));
    detail::fail(ErrorKind::kValue, "Graph::run_named", "{}; the graph takes {}{}", cause,
                 wanted.empty() ? "none" : "", fmt::format("{}", fmt::join(wanted, "; ")));
  };
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(names, name) == names.end())
      refuse(fmt::format("there is no input \"{}\"", name));
  }
  std::vector<Tensor> ordered;
  ordered.reserve(names.size());
  for (const std::string& name : names) {
    if (!inputs.contains(name)) refuse(fmt::format("the input \"{}\" is missing", name));
    ordered.push_back(inputs.at(name));
  }
  std::vector<Tensor> results = run(ordered);
  StateDict outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs[program.output_names[i]] = std::move(results[i]);
  return outputs;
}

}  // namespace keen
