#include <keen/distributed/checkpoint.h>

#include <keen/core/fail.h>
#include <keen/distributed/agreement.h>

#include <fstream>

namespace keen::distributed {
namespace {

/// Empty if the file cannot be opened.
std::string digest_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return "";
  std::string piece(1 << 20, 0);
  size_t digest = 0;
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0)
    digest = digest * 31 +
             std::hash<std::string_view>()({piece.data(), static_cast<size_t>(file.gcount())});
  return std::to_string(digest);
}

}  // namespace

Checkpoint::Checkpoint(std::string path, std::initializer_list<Entry> entries, const Group& group)
    : own_(std::move(path), entries), group_(group) {}

void Checkpoint::save() const {
  detail::on_all_ranks("save", group_, [&] {
    if (group_.rank() == 0) own_.save();
  });
}

bool Checkpoint::resume() const {
  if (group_.size() == 1) return own_.resume();
  const std::string digest = digest_of(path());
  const std::string wanted = detail::text_of_first_rank(group_, digest);
  detail::on_all_ranks("resume", group_, [&] {
    if (digest == wanted) return;
    detail::fail(ErrorKind::kFile, "resume",
                 "{} is not the file that rank 0 sees; use a folder that all machines share, or "
                 "copy rank 0's to each",
                 path());
  });
  bool was_there = false;
  detail::on_all_ranks("resume", group_, [&] { was_there = own_.resume(); });
  if (was_there) detail::spread_generator(group_);
  return was_there;
}

}  // namespace keen::distributed
