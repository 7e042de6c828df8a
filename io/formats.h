#pragma once

// Telling what a file is, and what to do about one that Keen does not read.

#include <keen/io/file.h>

namespace keen::detail {

enum class Format : uint8_t { kSafetensors, kShardIndex, kNpy, kZip, kGguf };

/// What the first bytes say that the file is. Throws for anything else, by its name if it has one.
Format format_of(const MappedFile& file);

/// Throws unless the file is of that format.
void expect_format(const MappedFile& file, Format expected);

/// Whether `path` ends in `suffix`, in any letter case.
bool has_extension(std::string_view path, std::string_view suffix);

enum class Pickler : uint8_t { kTorchSave, kTorchScript, kPython };

/// Throws with a line of Python that converts the file.
[[noreturn]] void refuse_pickle(const FileName& file, Pickler pickler);

}  // namespace keen::detail
