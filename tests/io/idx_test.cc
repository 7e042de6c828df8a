#include <zlib.h>

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using namespace std::string_literals;

class Idx : public testing::Test {
 protected:
  Tensor load(const std::string& bytes) const { return load_idx(folder.write("file", bytes)); }

  std::string gzipped(const std::string& bytes) const {
    const std::string path = folder.path() + "/packed";
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    std::ifstream in(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(in), {}};
  }

  Folder folder;
  std::string plain = idx_bytes(8, {2, 3}, "\1\2\3\4\5\xff");
};

TEST_F(Idx, LoadsPlainAndGzippedWhateverTheName) {
  const Tensor expected = tensor({{1, 2, 3}, {4, 5, 255}}, kUInt8);
  EXPECT_TRUE(matches(load(plain), expected));
  EXPECT_TRUE(matches(load(gzipped(plain)), expected));
  EXPECT_TRUE(matches(load_idx(folder.write("plain.gz", plain)), expected));
}

TEST_F(Idx, LoadsEveryTypeBigEndian) {
  EXPECT_TRUE(matches(load(idx_bytes(9, {1}, "\xfe")), tensor({-2}, kInt8)));
  EXPECT_TRUE(matches(load(idx_bytes(11, {1}, "\xff\x00"s)), tensor({-256}, kInt16)));
  EXPECT_TRUE(matches(load(idx_bytes(12, {}, "\0\1\0\2"s)), tensor(65538, kInt32)));
  EXPECT_TRUE(matches(load(idx_bytes(13, {1}, "\x3f\xc0\0\0"s)), tensor({1.5})));
  EXPECT_TRUE(matches(load(idx_bytes(14, {1}, "\xc0\4\0\0\0\0\0\0"s)), tensor({-2.5}, kFloat64)));
  EXPECT_EQ(load(idx_bytes(8, {0, 28}, "")).sizes(), Ints({0, 28}));
}

TEST_F(Idx, RefusesAFileCutAnywhere) {
  for (const std::string& whole : {plain, gzipped(plain)}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_ERROR(kFile, "/file: the file is cut short", load(whole.substr(0, length))) << length;
    }
  }
}

TEST_F(Idx, NamesTheFileAndWhatElseIsWrong) {
  EXPECT_ERROR(kFile, "/none: No such file", load_idx(folder.path() + "/none"));
  EXPECT_ERROR(kFile, "Is a directory", load_idx(folder.path()));
  EXPECT_ERROR(kFile, "not an IDX file", load("<html>Not found</html>"));
  EXPECT_ERROR(kFile, "not an IDX file", load(idx_bytes(7, {1}, "x")));
  EXPECT_ERROR(kFile, "goes on after", load(plain + "x"));
  EXPECT_ERROR(kFile, "cut short", load(idx_bytes(8, {UINT32_MAX, 1000}, "x")));
  EXPECT_ERROR(kFile, "impossibly large", load(idx_bytes(8, {0, UINT32_MAX, UINT32_MAX}, "")));
  std::string damaged = gzipped(plain);
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_ERROR(kFile, "gzip stream is damaged", load(damaged));
}

}  // namespace
}  // namespace keen::test
