#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

std::string text(const std::string& value) { return bytes_of(uint64_t{value.size()}) + value; }

/// One key, and a Q8_0 tensor [1, columns] whose values are 0, 0.5, 1 and so on.
std::string small_file(uint32_t version = 3, uint64_t columns = 32, uint64_t offset = 0,
                       uint32_t type = 8) {
  std::string file = "GGUF" + bytes_of(version, uint64_t{1}, uint64_t{1}) + text("sizes") +
                     bytes_of(9U, 4U, uint64_t{2}, 7U, 8U) + text("w") +
                     bytes_of(2U, columns, uint64_t{1}, type, offset);
  file.resize((file.size() + 31) / 32 * 32);
  file += bytes_of(Half(0.5F));
  for (char code = 0; code < 32; ++code) file += code;
  return file;
}

StateDict load_bytes(const std::string& bytes) { return load(Folder().write("model.gguf", bytes)); }

TEST(Gguf, MapsItsTensorsAndKeepsItsMetadata) {
  const StateDict file = load_bytes(small_file());
  EXPECT_EQ(quantization_of(file["w"]), Quantization::kQ8_0);
  EXPECT_TRUE(detail::header_of(packed_bytes(file["w"])).storage->is_borrowed());
  EXPECT_TRUE(matches(file["w"], arange(32).unsqueeze(0) / 2));
  EXPECT_EQ(file.metadata("sizes"), "[7,8]");
}

TEST(Gguf, NamesWhatIsWrong) {
  EXPECT_ERROR(kFile, "version 4", load_bytes(small_file(4)));
  EXPECT_ERROR(kFile, "big-endian", load_bytes(small_file(3 << 24)));
  EXPECT_ERROR(kFile, "a multiple of 32", load_bytes(small_file(3, 31)));
  EXPECT_ERROR(kFile, "cut short", load_bytes(small_file(3, 64)));
  EXPECT_ERROR(kFile, "cut short", load_bytes(small_file(3, 32, UINT64_MAX - 31)));
  EXPECT_ERROR(kFile, "no multiple of the alignment", load_bytes(small_file(3, 32, 2)));
  EXPECT_ERROR(kFile, "block type Q2_K", load_bytes(small_file(3, 32, 0, 10)));
  EXPECT_ERROR(kFile, "block type 99", load_bytes(small_file(3, 32, 0, 99)));
}

TEST(Gguf, LoadsOrRefusesEveryDamagedCopy) {
  const std::string whole = small_file();
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_ERROR(kFile, "model.gguf", load_bytes(whole.substr(0, at))) << at;
    for (const char byte : {'\0', '\x7F', '\xFF'}) {
      try {
        for (const auto& [name, tensor] : load_bytes(std::string(whole).replace(at, 1, 1, byte)))
          tensor.clone();
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::kFile) << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace keen::test
