#pragma once

// From the flags of a graph's subcommand to what they stand for. A mistake throws.

#include <keen/graph/graph.h>
#include <keen/io/graph/onnx_format.h>
#include <keen/io/state_dict.h>

#include <map>

#include "tools/keen/graphs.h"

namespace keen::tool {

/// Makes - stand for standard input, which only one file can be.
std::string path_of(const std::string& argument);

/// It sets the number of threads too.
Graph load_graph(const GraphOptions& options);

/// The same for one run. An ONNX model is not traced, so that any of them will do.
detail::EagerModel load_model(const GraphOptions& options);

/// On the devices that the graph wants.
StateDict given_inputs(const GraphSignature& signature, const GraphOptions& options);

/// A value for each name of a dynamic size.
std::map<std::string, int64_t> chosen_sizes(const GraphSignature& signature,
                                            const GraphOptions& options);

}  // namespace keen::tool
