#pragma once

#include <keen/distributed/group.h>
#include <keen/nn/checkpoint.h>

namespace keen::distributed {

/// A keen::Checkpoint of what all ranks have alike. The file is the same as one process would
/// write, so it resumes under any number of ranks. All ranks make each call, and all throw if one
/// does.
class Checkpoint {
 public:
  using Entry = keen::Checkpoint::Entry;

  Checkpoint(std::string path, std::initializer_list<Entry> entries, const Group& group = world());

  void add(Entry entry) { own_.add(std::move(entry)); }
  const std::string& path() const { return own_.path(); }

  /// Rank 0 writes it.
  void save() const;
  /// Every rank reads it, so all must see the same file.
  bool resume() const;

 private:
  keen::Checkpoint own_;
  Group group_;
};

}  // namespace keen::distributed
