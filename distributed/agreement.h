#pragma once

// For what all ranks must succeed at, or fail at, together.

#include <keen/distributed/group.h>

#include <functional>
#include <string>

namespace keen::detail {

std::string text_of_first_rank(const distributed::Group& group, const std::string& own);

/// Calls `function`. If it throws on any rank, all throw, with the first such rank and its cause.
void on_all_ranks(const char* op, const distributed::Group& group,
                  const std::function<void()>& function);

/// Moves default_generator() to a part of its stream that is this rank's own. Rank 0's stays.
void spread_generator(const distributed::Group& group);

}  // namespace keen::detail
