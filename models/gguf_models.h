#pragma once

// A GGUF file's settings, weights and vocabulary as Hugging Face has them, so that a model knows
// only one form.

#include <keen/io/state_dict.h>
#include <keen/models/config.h>

namespace keen::detail {

bool names_gguf_file(const std::string& name);
/// Downloads it, if it is "owner/repository/file.gguf" and no path.
StateDict open_gguf(const std::string& name, const std::string& revision);

/// Those keys of the metadata that start with `prefix`, without it.
models::Config gguf_settings(const std::string& name, const StateDict& file,
                             const std::string& prefix);

models::Config config_of_gguf(const std::string& name, const StateDict& file);
StateDict weights_of_gguf(const StateDict& file, const models::Config& config);

}  // namespace keen::detail
