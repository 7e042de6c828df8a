#pragma once

#include <keen/models/http.h>

#include <filesystem>

namespace keen::detail {

/// One version of a file on the hub.
struct RemoteFile {
  /// For the progress bar and for errors.
  std::string title;
  std::string commit;
  int64_t bytes;
  bool shows_progress;
};

/// Makes `blob` that file. Until it is whole, its bytes are under the name with ".incomplete", from
/// which a later call goes on. The caller holds the blob's lock.
void download(http::Request request, const RemoteFile& file, const std::filesystem::path& blob);

}  // namespace keen::detail
