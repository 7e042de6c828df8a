#include <keen/device/kernel_cache.h>

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "tests/device/variable.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

namespace fs = std::filesystem;
using detail::read_cached_kernel;
using detail::write_cached_kernel;

constexpr char kName[] = "keen_test_kernel";

class KernelFiles : public testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder.path()), {}}; }

  /// A file that takes no room on the disk.
  fs::path sparse(const std::string& name, uintmax_t mebibytes, int hours_old) const {
    fs::path file = folder.write(name, "");
    fs::resize_file(file, mebibytes << 20);
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours_old));
    return file;
  }

  Folder folder;
  Variable cache{"KEEN_KERNEL_CACHE", folder.path()};
};

TEST_F(KernelFiles, AreMissedIfCutOrChangedAtAnyByte) {
  write_cached_kernel(kName, "source", "image");
  ASSERT_EQ(read_cached_kernel(kName, "source"), "image");
  EXPECT_EQ(read_cached_kernel(kName, "other"), std::nullopt);
  const fs::path file = files().at(0);
  std::ifstream in(file, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(in), {});
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {whole.substr(0, at), flipped}) {
      folder.write(file.filename(), damaged);
      EXPECT_EQ(read_cached_kernel(kName, "source"), std::nullopt) << at;
    }
  }
  write_cached_kernel(kName, "source", "image");
  EXPECT_EQ(read_cached_kernel(kName, "source"), "image");
}

TEST_F(KernelFiles, AreMissedWhereNothingCanBeWritten) {
  write_cached_kernel(kName, "source", "image");
  const fs::path entry = files().at(0);
  fs::remove(entry);
  fs::create_directory(entry);
  write_cached_kernel(kName, "source", "image");
  EXPECT_EQ(read_cached_kernel(kName, "source"), std::nullopt);
  EXPECT_EQ(files().size(), 1U);

  const Variable blocked("KEEN_KERNEL_CACHE", folder.write("file", ""));
  write_cached_kernel(kName, "source", "image");
  EXPECT_EQ(read_cached_kernel(kName, "source"), std::nullopt);
}

TEST_F(KernelFiles, AreAlwaysWholeWhileTwoProcessesWriteOne) {
  const std::string first(50'000, 'a'), second(70'000, 'b');
  const auto always_finds_one = [&](const std::string& own) {
    for (int i = 0; i < 100; ++i) {
      write_cached_kernel(kName, "source", own);
      const std::optional<std::string> found = read_cached_kernel(kName, "source");
      if (found != first && found != second) return false;
    }
    return true;
  };
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(always_finds_one(first) ? 0 : 1);
  EXPECT_TRUE(always_finds_one(second));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(KernelFiles, LoseTheLeastRecentlyUsedPastAGibibyteAndNobodyElsesFiles) {
  write_cached_kernel(kName, "used", "image");
  fs::last_write_time(files().at(0), fs::file_time_type::clock::now() - std::chrono::hours(9));
  ASSERT_EQ(read_cached_kernel(kName, "used"), "image");
  const fs::path foreign = sparse("keen_notes-0123456789abcdef.txt", 2000, 8);
  const fs::path draft = sparse("keen_a_kernel-0123456789abcdef.77", 1, 4);
  const fs::path oldest = sparse("keen_b_kernel-0123456789abcdef", 600, 3);
  const fs::path newer = sparse("keen_c_kernel-0123456789abcdef", 600, 2);

  // Enough has then been written for the folder to be listed, whatever came before.
  write_cached_kernel(kName, "large", std::string(size_t{64} << 20, 'x'));
  write_cached_kernel(kName, "last", "image");
  EXPECT_FALSE(fs::exists(draft));
  EXPECT_FALSE(fs::exists(oldest));
  EXPECT_TRUE(fs::exists(newer));
  EXPECT_TRUE(fs::exists(foreign));
  EXPECT_EQ(read_cached_kernel(kName, "used"), "image");
}

}  // namespace
}  // namespace keen::test
