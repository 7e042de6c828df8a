#pragma once

// Changes that know a format. A change to its bytes alone seldom gets past the parser.

#include <random>
#include <string>

namespace keen::fuzz {

/// A protobuf message with one field changed, repeated or removed, at any depth, and the lengths
/// round it made right.
std::string with_a_field_changed(const std::string& message, std::mt19937& random);

/// MLIR text with one number changed, or with every one of its value, so that sizes still agree.
std::string with_a_number_changed(const std::string& text, std::mt19937& random);

}  // namespace keen::fuzz
