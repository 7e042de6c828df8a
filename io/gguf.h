#pragma once

#include <keen/io/file.h>
#include <keen/io/state_dict.h>

#include <memory>

namespace keen::detail {

/// The tensors, mapped, with their sizes in Keen's order. A value of the metadata that is not a
/// string is given as JSON.
StateDict read_gguf(const std::shared_ptr<MappedFile>& file);

}  // namespace keen::detail
