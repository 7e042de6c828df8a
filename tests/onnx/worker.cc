// Keen's side of tests/conformance/onnx_suite. Each request is a line of fields with tabs between,
// and so is each answer, which starts with "ok" or "refused". Tensors go through files in FOLDER.
//
//   list                        the samples: the name, the properties and the source of each
//   table FILE                  writes op_table()
//   import MODEL FOLDER         runs on "inputs", for "eager" and, if it can be traced, "traced"
//   tune MODEL FOLDER           the losses of 20 steps towards a random result for "inputs"
//   sample NUMBER OPSET FOLDER  (two numbers for each sample) exports model.onnx. For each set of
//   sizes it writes "inputsN", "outputsN" network NAME OPSET FOLDER   and, from the model imported
//   again, "againN"; it answers with their count

#include "tests/onnx/worker.h"

#include <keen/onnx.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

using Fields = std::vector<std::string>;

void write_list(const Tensors& tensors, const std::string& path) {
  StateDict state;
  for (const Tensor& tensor : tensors) state[std::to_string(state.size())] = tensor;
  save(state, path + ".safetensors");
}

Tensors read_list(const std::string& path) {
  const StateDict state = load(path + ".safetensors");
  Tensors tensors;
  while (tensors.size() < state.size())
    tensors.push_back(state.at(std::to_string(tensors.size())).clone());
  return tensors;
}

Fields run_import(const std::string& model, const std::string& folder) {
  const NoGradGuard no_grad;
  const OnnxModule module = onnx_import(model);
  const Tensors inputs = read_list(folder + "/inputs");
  write_list(module(inputs), folder + "/eager");
  try {
    write_list(module.graph({.verify = true}).run(inputs), folder + "/traced");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kTrace) throw;
    return {"eager"};
  }
  return {"eager", "traced"};
}

Fields tune(const std::string& model, const std::string& folder) {
  const OnnxModule module = onnx_import(model);
  const Tensors inputs = read_list(folder + "/inputs");
  const Tensor target = randn_like(module(inputs)[0]);
  optim::AdamW optimizer(module.parameters(), {.lr = 2e-4});
  Fields losses;
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(module(inputs)[0], target);
    loss.backward();
    optimizer.step();
    losses.push_back(std::to_string(loss.item<double>()));
  }
  return losses;
}

/// Its kN is dynamic. kM never is, so that takes a second export.
ExportCase sample_case(const Sample& sample, int64_t m) {
  const auto function = [&sample](Tensors inputs) {
    // It may write to them.
    for (Tensor& input : inputs) input = input.clone();
    return Tensors{sample.op(inputs)};
  };
  ExportCase made{function, {}, {}};
  for (const int64_t n : {3, 7}) {
    Tensors& inputs = made.inputs.emplace_back();
    for (const Array& array : draw_inputs(sample, n, m, kFloat32, n))
      inputs.push_back(tensor(array.values, sample.inputs[inputs.size()].dtype.value_or(kFloat32))
                           .view(array.sizes));
  }
  for (int64_t input = 0; input < std::ssize(sample.inputs); ++input) {
    const Index& sizes = sample.inputs[input].sizes;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (sizes[dim] == kN && (sample.properties & (kEagerOnly | kRandom)) == 0)
        made.dynamic.push_back({input, dim, "n"});
    }
  }
  if (made.dynamic.empty()) made.inputs.pop_back();
  return made;
}

Fields run_export(const ExportCase& made, int64_t opset, const std::string& folder) {
  const std::string model = folder + "/model.onnx";
  onnx_export(trace(made.function, made.inputs[0], {.dynamic = made.dynamic}), model,
              {.opset = opset});
  const OnnxModule again = onnx_import(model);
  for (size_t i = 0; i < made.inputs.size(); ++i) {
    write_list(made.inputs[i], fmt::format("{}/inputs{}", folder, i));
    write_list(made.function(made.inputs[i]), fmt::format("{}/outputs{}", folder, i));
    write_list(again(made.inputs[i]), fmt::format("{}/again{}", folder, i));
  }
  return {std::to_string(made.inputs.size())};
}

Fields answer(const Fields& request) {
  const std::string& command = request.at(0);
  manual_seed(0);
  if (command == "import") return run_import(request.at(1), request.at(2));
  if (command == "tune") return tune(request.at(1), request.at(2));
  if (command == "table") {
    std::ofstream(request.at(1)) << op_table();
    return {};
  }
  const NoGradGuard no_grad;
  if (command == "network")
    return run_export(network_case(request.at(1)), std::stoll(request.at(2)), request.at(3));
  if (command == "sample") {
    const size_t number = std::stoull(request.at(1));
    return run_export(sample_case(table().at(number / 2), number % 2 == 0 ? 5 : 6),
                      std::stoll(request.at(2)), request.at(3));
  }
  Fields fields;
  for (const Sample& sample : table())
    fields.insert(fields.end(), {sample.name, std::to_string(sample.properties), sample.torch});
  return fields;
}

}  // namespace
}  // namespace keen::test

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    keen::test::Fields request;
    std::istringstream fields(line);
    for (std::string field; std::getline(fields, field, '\t');) request.push_back(field);
    std::string reply = "ok";
    try {
      for (const std::string& field : keen::test::answer(request)) reply += "\t" + field;
    } catch (const keen::Error& error) {
      reply = "refused\t" + error.op() + ": " + error.cause();
    }
    std::ranges::replace(reply, '\n', ' ');
    std::cout << reply << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "onnx_worker: " << error.what() << '\n';
  return 1;
}
