#include <keen/models.h>

#include <optional>
#include <sstream>

#include "tests/expect.h"
#include "tests/folder.h"
#include "tests/interop/python.h"
#include "tests/models/local_hub.h"

namespace keen::test {
namespace {

namespace fs = std::filesystem;
using models::hub_file;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::string contents(const std::string& path) {
  std::stringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment meanwhile.
class Hub : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_PROGRESS_BARS"})
      set(name, "");
    set("HF_HOME", home.path());
    set("HF_ENDPOINT", hub.url() + "/");
    set("no_proxy", "127.0.0.1");
    for (int i = 0; i < 40'000; ++i) weights += std::to_string(i);
    hub.change([&](auto& b) {
      b.files = {{"config.json", "{}"}, {"deep/weights", weights}, {"empty", ""}};
    });
  }

  void TearDown() override {
    for (const auto& [name, value] : before_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* name, const std::string& value) {
    const char* old = getenv(name);
    before_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

  std::string repository() const { return home.path() + "/hub/models--owner--model"; }

  Folder home;
  LocalHub hub;
  std::string weights;

 private:
  std::map<std::string, std::optional<std::string>> before_;
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(Hub, DownloadsOnceIntoTheStandardLayout) {
  const std::string path = hub_file("owner/model", "deep/weights");
  EXPECT_EQ(path, repository() + "/snapshots/" + std::string(40, 'a') + "/deep/weights");
  EXPECT_EQ(contents(path), weights);
  EXPECT_THAT(fs::read_symlink(path).string(), testing::StartsWith("../../../blobs/"));
  EXPECT_EQ(contents(repository() + "/refs/main"), std::string(40, 'a'));
  EXPECT_THAT(hub.take_requests("GET"), SizeIs(1));

  // Another commit with the same file needs only a link, and a commit that is named needs no
  // request.
  hub.change([](auto& b) { b.commit = std::string(40, 'b'); });
  EXPECT_THAT(hub_file("owner/model", "deep/weights"), HasSubstr("bbbb"));
  EXPECT_THAT(hub.take_requests("GET"), IsEmpty());
  EXPECT_EQ(hub_file("owner/model", "deep/weights", {.revision = std::string(40, 'a')}), path);
  EXPECT_THAT(hub.take_requests(""), IsEmpty());
  EXPECT_EQ(fs::file_size(hub_file("owner/model", "empty")), 0);
  EXPECT_EQ(contents(hub_file("owner/old", "config.json")), "{}");
}

TEST_F(Hub, SharesItsCacheWithPython) {
  KEEN_NEEDS_PYTHON();
  hub_file("owner/model", "deep/weights");
  const std::string script = home.write("fetch.py", R"(
from huggingface_hub import hf_hub_download
assert open(hf_hub_download("owner/model", "deep/weights", local_files_only=True)).read(5) == "01234"
hf_hub_download("owner/model", "config.json")
)");
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor)
  ASSERT_EQ(
      std::system(
          fmt::format("HF_HUB_DISABLE_PROGRESS_BARS=1 '{}' -B '{}'", python(), script).c_str()),
      0);
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(contents(hub_file("owner/model", "config.json")), "{}");
}

TEST_F(Hub, GoesOnAfterEachBreak) {
  hub.change([](auto& b) { b.most_at_once = 20'000; });
  EXPECT_EQ(contents(hub_file("owner/model", "deep/weights")), weights);
  EXPECT_THAT(hub.take_requests("Range"), SizeIs(weights.size() / 20'000));
}

TEST_F(Hub, LeavesNoHalfFileAndResumesLater) {
  for (const bool ignores_ranges : {false, true}) {
    fs::remove_all(repository());
    hub.change([&](auto& b) { b.last_byte = 50'000, b.ignores_ranges = ignores_ranges; });
    EXPECT_ERROR(kFile, "stopped at 50000 of 188890 bytes",
                 hub_file("owner/model", "deep/weights"));
    for (const auto& entry : fs::recursive_directory_iterator(repository()))
      EXPECT_TRUE(entry.is_directory() || entry.path().extension() == ".incomplete") << entry;
    hub.change([](auto& b) { b.last_byte = SIZE_MAX; });
    hub.take_requests("");
    EXPECT_EQ(contents(hub_file("owner/model", "deep/weights")), weights);
    EXPECT_THAT(hub.take_requests("Range: bytes=50000-"), SizeIs(1));
  }
}

TEST_F(Hub, LetsOneOfSeveralThreadsDownload) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i)
    threads.emplace_back(
        [&] { EXPECT_EQ(contents(hub_file("owner/model", "deep/weights")), weights); });
  threads.clear();
  EXPECT_THAT(hub.take_requests("GET"), SizeIs(1));
}

TEST_F(Hub, ShowsProgressOnStandardErrorUnlessToldNotTo) {
  for (const char* hidden : {"", "1"}) {
    set("HF_HUB_DISABLE_PROGRESS_BARS", hidden);
    hub.change([&](auto& b) {
      b.files[std::string("large") + hidden] = std::string(3'000'000, hidden[0]);
    });
    testing::internal::CaptureStderr();
    hub_file("owner/model", std::string("large") + hidden);
    EXPECT_EQ(testing::internal::GetCapturedStderr().find("3/3") != std::string::npos,
              hidden[0] == 0);
  }
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  LocalHub storage;
  storage.change([&](auto& b) { b.files = {{"deep/weights", weights}}; });
  hub.change([&](auto& b) { b.storage = storage.url(); });
  home.write("token", "secret\n");
  EXPECT_EQ(contents(hub_file("owner/model", "deep/weights")), weights);
  EXPECT_THAT(hub.take_requests("Authorization: Bearer secret\r"), SizeIs(2));
  EXPECT_THAT(storage.take_requests("secret"), IsEmpty());
}

TEST_F(Hub, WithNoNetworkUsesTheCacheOrSaysWhereToPutTheFile) {
  const std::string path = hub_file("owner/model", "config.json");
  hub.take_requests("");
  set("HF_HUB_OFFLINE", "TRUE");
  EXPECT_EQ(models::first_hub_file("owner/model", {"other", "config.json"}), path);
  EXPECT_ERROR(
      kFile,
      "HF_HUB_OFFLINE is set. Put " + hub.url() + "/owner/model/resolve/main/deep/weights and",
      hub_file("owner/model", "deep/weights"));
  EXPECT_THAT(hub.take_requests(""), IsEmpty());

  set("HF_HUB_OFFLINE", "");
  hub.stop();
  EXPECT_EQ(hub_file("owner/model", "config.json"), path);
  EXPECT_ERROR(kFile, "cannot be reached", hub_file("owner/model", "deep/weights"));
  EXPECT_ERROR(kFile, "copy " + repository(), hub_file("owner/model", "deep/weights"));
}

TEST_F(Hub, NamesWhatIsWrong) {
  EXPECT_ERROR(kFile, "the hub has no other in owner/model", hub_file("owner/model", "other"));
  EXPECT_ERROR(kFile, "has no config.json", hub_file(home.path(), "config.json"));
  EXPECT_ERROR(kFile, "there is no folder \"./model\"", hub_file("./model", "config.json"));
  EXPECT_ERROR(kValue, "within a model's folder", hub_file("owner/model", "../token"));
  EXPECT_ERROR(kValue, "is no revision", hub_file("owner/model", "config.json", {"../../x"}));
  hub.change([](auto& b) { b.etag = "../../outside"; });
  EXPECT_ERROR(kFile, "does not answer as a hub does", hub_file("owner/model", "config.json"));
  hub.change([](auto& b) { b.status = 401; });
  EXPECT_ERROR(kFile, "needs an HF_TOKEN", hub_file("owner/model", "config.json"));
}

TEST_F(Hub, FindsTheCacheByItsVariables) {
  set("HF_HUB_CACHE", "~/here");
  set("HOME", "/someone");
  EXPECT_EQ(models::hub_cache_folder(), "/someone/here");
  set("HF_HUB_CACHE", "");
  set("HF_HOME", "");
  set("XDG_CACHE_HOME", "/caches");
  EXPECT_EQ(models::hub_cache_folder(), "/caches/huggingface/hub");
  set("XDG_CACHE_HOME", "");
  EXPECT_EQ(models::hub_cache_folder(), "/someone/.cache/huggingface/hub");
}

}  // namespace
}  // namespace keen::test
