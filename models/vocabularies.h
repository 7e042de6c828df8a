#pragma once

#include <keen/io/state_dict.h>
#include <keen/models/byte_pairs.h>

namespace keen::detail {

Vocabulary read_tokenizer_json(const std::string& path);
Vocabulary vocabulary_of_gguf(const std::string& name, const StateDict& file);

}  // namespace keen::detail
