// The cache is huggingface_hub's. In a repository's folder, blobs/ETAG has a file's bytes,
// snapshots/COMMIT/FILE is a link to that, and refs/REVISION has a commit.

#include <keen/models/hub.h>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <keen/device/environment.h>
#include <keen/io/json.h>
#include <keen/io/paths.h>
#include <keen/models/download.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace keen::models {
namespace {

namespace fs = std::filesystem;
namespace http = detail::http;
using detail::fail;
using detail::in_quotes;

constexpr const char* kOp = "hub_file";

std::string setting(const char* name) { return std::string(detail::environment(name)); }

bool is_set(const char* name) {
  const std::string value = absl::AsciiStrToLower(setting(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

double seconds(const char* name) {
  double value = 0;
  return absl::SimpleAtod(setting(name), &value) && value > 0 ? value : 10;
}

/// The path in a variable, or else the fallback. A leading ~ is the home folder.
fs::path path_setting(const char* name, const fs::path& fallback) {
  const std::string value = setting(name).empty() ? fallback.string() : setting(name);
  return value == "~" || value.starts_with("~/") ? setting("HOME") + value.substr(1) : value;
}

fs::path hub_home() {
  return path_setting("HF_HOME", path_setting("XDG_CACHE_HOME", "~/.cache") / "huggingface");
}

std::string first_word_in(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::string token() {
  if (is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string value = setting(name); !value.empty())
      return std::string(absl::StripAsciiWhitespace(value));
  }
  return first_word_in(path_setting("HF_TOKEN_PATH", hub_home() / "token"));
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Whether it names something within a folder, in the one way that a URL would.
bool is_plain_path(const fs::path& path) {
  const auto is_idle = [](const fs::path& part) { return part.empty() || part == "."; };
  return detail::stays_in_folder(path.string()) && std::ranges::none_of(path, is_idle);
}

/// Whether it is not empty, and has only letters, digits and `others`.
bool is_plain(std::string_view text, std::string_view others = "") {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || others.find(c) != std::string_view::npos;
  });
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

void make_folder_of(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    fail(ErrorKind::kFile, kOp, "cannot make the folder {}: {}; HF_HUB_CACHE moves the cache",
         path.parent_path().string(), error.message());
  }
}

class Repository {
 public:
  Repository(std::string name, std::string revision)
      : name_(std::move(name)),
        revision_(std::move(revision)),
        folder_(fs::path(hub_cache_folder()) /
                ("models--" + absl::StrReplaceAll(name_, {{"/", "--"}}))) {
    if (!is_plain(name_, "-_./") || !is_plain_path(name_) || std::ranges::count(name_, '/') > 1) {
      fail(ErrorKind::kFile, kOp,
           "there is no folder {}, and that is no name of a repository, such as "
           "\"openai-community/gpt2\"",
           in_quotes(name_));
    }
    if (!is_plain_path(revision_))
      fail(ErrorKind::kValue, kOp, "{} is no revision", in_quotes(revision_));
  }

  /// The path of the first of the files that there is.
  std::string find(const std::vector<std::string>& files) const {
    std::string obstacle;
    for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
      if (is_set(name)) obstacle = fmt::format("{} is set", name);
    }
    for (const std::string& file : files) {
      if (is_commit(revision_) && is_file(cached(file))) return cached(file);
      if (!obstacle.empty()) break;
      const http::Response answer =
          http::head({url_of(file), token(), seconds("HF_HUB_ETAG_TIMEOUT")});
      if (answer.failure.empty() && answer.status < 400) return fetch(file, answer);
      if (answer.status != 404) obstacle = obstacle_in(answer);
    }
    if (obstacle.empty()) {
      fail(ErrorKind::kFile, kOp,
           "there is no folder {0}, and the hub has no {1} in {0} at the revision {2}", name_,
           files[0], revision_);
    }
    for (const std::string& file : files) {
      if (is_file(cached(file))) return cached(file);
    }
    fail(ErrorKind::kFile, kOp,
         "{0} of {1} is not in the cache, and {2}. Put {3} and the model's other files in a "
         "folder, and give "
         "that folder in place of the name; or copy {4} from a machine that has it",
         files[0], name_, obstacle, url_of(files[0]), folder_.string());
  }

 private:
  static std::string endpoint() {
    std::string url =
        setting("HF_ENDPOINT").empty() ? "https://huggingface.co" : setting("HF_ENDPOINT");
    while (url.ends_with('/')) url.pop_back();
    return url;
  }

  static std::string obstacle_in(const http::Response& answer) {
    if (!answer.failure.empty())
      return fmt::format("{} cannot be reached: {}", endpoint(), answer.failure);
    const bool is_refusal = answer.status == 401 || answer.status == 403;
    return fmt::format(
        "the hub answers with HTTP status {}{}", answer.status,
        is_refusal ? ": the name is wrong, or the model needs an HF_TOKEN with access to it" : "");
  }

  std::string url_of(const std::string& file) const {
    return fmt::format("{}/{}/resolve/{}/{}", endpoint(), name_, http::escaped(revision_, false),
                       http::escaped(file, true));
  }

  fs::path cached(const std::string& file) const {
    const std::string commit =
        is_commit(revision_) ? revision_ : first_word_in(folder_ / "refs" / revision_);
    return is_commit(commit) ? folder_ / "snapshots" / commit / file : fs::path();
  }

  fs::path fetch(const std::string& file, const http::Response& answer) const {
    const auto either = [&](const char* of_link, const char* own) {
      return answer.header(of_link).empty() ? answer.header(own) : answer.header(of_link);
    };
    detail::RemoteFile remote{name_ + "/" + file, answer.header("x-repo-commit"), 0,
                              !is_set("HF_HUB_DISABLE_PROGRESS_BARS")};
    const std::string etag =
        absl::StrReplaceAll(either("x-linked-etag", "etag"), {{"W/", ""}, {"\"", ""}});
    if (!is_commit(remote.commit) || !is_plain(etag, "-") ||
        !absl::SimpleAtoi(either("x-linked-size", "content-length"), &remote.bytes) ||
        remote.bytes < 0) {
      fail(ErrorKind::kFile, kOp,
           "{} does not answer as a hub does: it gives no commit, etag or size", url_of(file));
    }
    const fs::path path = folder_ / "snapshots" / remote.commit / file;
    if (!is_file(path)) store(file, remote, etag, path);
    const fs::path reference = folder_ / "refs" / revision_;
    if (!is_commit(revision_) && first_word_in(reference) != remote.commit) {
      make_folder_of(reference);
      detail::AtomicFile written({kOp, reference});
      written.write(remote.commit);
      written.commit();
    }
    return path;
  }

  void store(const std::string& file, const detail::RemoteFile& remote, const std::string& etag,
             const fs::path& path) const {
    const fs::path blob = folder_ / "blobs" / etag;
    const fs::path lock_path =
        folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
    for (const fs::path& each : {blob, lock_path, path}) make_folder_of(each);
    const int lock = open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0) detail::FileName{kOp, lock_path}.fail_to("write it");
    const absl::Cleanup unlock = [&] { close(lock); };
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR) {
    }
    if (is_file(path)) return;
    if (!is_file(blob))
      download({url_of(file), token(), seconds("HF_HUB_DOWNLOAD_TIMEOUT")}, remote, blob);
    std::error_code error;
    // It may be a link whose blob was deleted.
    fs::remove(path, error);
    fs::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
    // Not every file system has links.
    if (error) fs::rename(blob, path, error);
    if (error) detail::FileName{kOp, path}.fail("cannot write it: {}", error.message());
  }

  std::string name_;
  std::string revision_;
  fs::path folder_;
};

}  // namespace

std::string hub_cache_folder() {
  return path_setting("HF_HUB_CACHE", path_setting("HUGGINGFACE_HUB_CACHE", hub_home() / "hub"));
}

std::string first_hub_file(const std::string& name, const std::vector<std::string>& files,
                           const HubOptions& options) {
  if (files.empty()) fail(ErrorKind::kValue, kOp, "expected at least one file");
  for (const std::string& file : files) {
    if (!is_plain_path(file))
      fail(ErrorKind::kValue, kOp, "{} is no name of a file within a model's folder",
           in_quotes(file));
  }
  std::error_code ignored;
  if (!fs::is_directory(name, ignored)) return Repository(name, options.revision).find(files);
  for (const std::string& file : files) {
    if (is_file(fs::path(name) / file)) return fs::path(name) / file;
  }
  fail(ErrorKind::kFile, kOp, "the folder {} has no {}", name, files[0]);
}

std::string hub_file(const std::string& name, const std::string& file, const HubOptions& options) {
  return first_hub_file(name, {file}, options);
}

}  // namespace keen::models
