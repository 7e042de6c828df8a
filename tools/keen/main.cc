// The `keen` command: its flags. Each subcommand's work is in a file of its own.

#include <fmt/format.h>
#include <keen/core/error.h>
#include <keen/core/version.h>
#include <keen/device/hardware.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <string>

#include "tools/keen/devices.h"
#include "tools/keen/graphs.h"
#include "tools/keen/launch.h"
#include "tools/keen/selftest.h"

namespace keen::tool {
namespace {

void add_driver_option(CLI::App& command) {
  command
      .add_option_function<std::vector<std::string>>(
          "--driver",
          [](const std::vector<std::string>& files) {
            for (const std::string& file : files) hardware::load_driver(file);
          },
          "A shared library that adds a kind of device")
      ->allow_extra_args(false)
      ->type_name("FILE");
}

void add_devices(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("devices", "Says which devices were found, and why others were not");
  add_driver_option(command);
  command.callback([] { fmt::print("{}", describe_machine()); });
}

void add_selftest(CLI::App& app, SelftestOptions& options) {
  CLI::App& command = *app.add_subcommand("selftest", "Runs every op on a device against the CPU");
  command
      .add_option(
          "--device", options.device,
          "Such as cuda, hip:1 or opencl. With cpu, a new stream is held against the default one")
      ->required()
      ->type_name("D");
  add_driver_option(command);
  command
      .add_option("--filter", options.filter,
                  "Only samples whose name, a word of it, or #NUMBER has a match")
      ->type_name("REGEX");
  command.add_option("--dtypes", options.dtypes, "Only these, as in float32,int8")
      ->delimiter(',')
      ->type_name("LIST");
  command.add_option("--share", options.share, "Only this part of the pairs of sample and dtype")
      ->check(CLI::Range(0.0, 1.0));
  command.add_option("--seed", options.seed, "Chooses which pairs --share takes");
  command.add_option("--part", options.part, "Only part I of N, counted from 1")
      ->delimiter('/')
      ->type_name("I/N");
  command.add_flag("--wide-indices", options.wide_indices,
                   "Makes kernels index with 64 bits, as they do for very large tensors");
  command.callback([&options] {
    if (!selftest(options)) throw CLI::RuntimeError(1);
  });
}

CLI::App& add_graph_command(CLI::App& app, const char* name, const char* help,
                            GraphOptions& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("MODEL", options.model, "A .keen, .mlir or .onnx file, or - for standard input")
      ->required();
  add_driver_option(command);
  return command;
}

void add_input_options(CLI::App& command, GraphOptions& options) {
  command
      .add_option("--inputs", options.inputs,
                  "Tensors by name in .npz or .safetensors, a lone input's .npy, or -")
      ->type_name("FILE");
  command.add_option("--input", options.named_inputs, "One input, from an .npy file or -")
      ->allow_extra_args(false)
      ->type_name("NAME=FILE");
  command.add_option("--device", options.device, "Where to run, if not where it was traced")
      ->type_name("D");
  command.add_option("--threads", options.threads, "CPU threads for each run")
      ->check(CLI::Range(1, 1024));
}

void add_size_option(CLI::App& command, GraphOptions& options) {
  command
      .add_option("--size", options.sizes,
                  "A dynamic size, which is else as small as it may be, but not 0")
      ->allow_extra_args(false)
      ->type_name("NAME=N");
}

void add_graph_commands(CLI::App& app, GraphOptions& options) {
  CLI::App& run = add_graph_command(app, "run", "Runs a graph", options);
  add_input_options(run, options);
  run.add_option("--output", options.output,
                 "An .npz or .safetensors file, or .npy for one result; else they are printed")
      ->type_name("FILE");
  run.callback([&options] { run_graph(options); });

  CLI::App& translate =
      add_graph_command(app, "translate", "Converts a graph to the format of OUT", options);
  translate.add_option("OUT", options.output, "A name that ends in .keen, .mlir or .onnx")
      ->required();
  translate.add_option("--opset", options.opset, "For .onnx, from 17 up (20)")
      ->check(CLI::PositiveNumber);
  translate.callback([&options] { translate_graph(options); });

  CLI::App& inspect = add_graph_command(app, "inspect", "Describes a graph", options);
  add_size_option(inspect, options);
  CLI::Option* ops = inspect.add_flag("--ops", options.lists_ops, "Lists every op too");
  inspect.add_flag("--dot", options.draws, "Prints a picture for Graphviz instead")->excludes(ops);
  inspect.callback([&options] { inspect_graph(options); });

  CLI::App& bench = add_graph_command(
      app, "bench", "Times a graph, on random inputs unless it is given some", options);
  add_input_options(bench, options);
  add_size_option(bench, options);
  bench.add_option("--callers", options.callers, "Threads that run it at once")
      ->check(CLI::Range(1, 1024));
  bench.add_option("--seconds", options.seconds, "How long to time it (2)")
      ->check(CLI::Range(0.0, 86400.0));
  bench.callback([&options] { bench_graph(options); });
}

int run(int argc, char** argv) {
  // Their arguments are not this program's to parse.
  if (argc > 1 && (argv[1] == std::string("script") || argv[1] == std::string("repl")))
    launch(argv[1], {argv + 2, argv + argc});
  CLI::App app("Keen's command-line tool.", "keen");
  app.set_version_flag("--version", "Keen " KEEN_VERSION);
  app.require_subcommand(1);
  SelftestOptions selftest_options;
  GraphOptions graph_options;
  app.add_subcommand("script", "Compiles one C++ file against Keen and runs it");
  app.add_subcommand("repl", "Starts cling with Keen loaded");
  add_graph_commands(app, graph_options);
  add_devices(app);
  add_selftest(app, selftest_options);
  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace keen::tool

int main(int argc, char** argv) try {
  return keen::tool::run(argc, argv);
} catch (const keen::Error& error) {
  // Its place would be a line of this program, which tells a user nothing.
  std::fprintf(stderr, "keen: %s: %s\n", error.op().c_str(), error.cause().c_str());
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "keen: %s\n", error.what());
  return 2;
}
