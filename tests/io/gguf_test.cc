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

TEST(Gguf, ReadsEveryTypeOfMetadata) {
  const auto read = [](uint32_t type, const std::string& value) {
    return load_bytes("GGUF" + bytes_of(3U, uint64_t{0}, uint64_t{1}) + text("key") +
                      bytes_of(type) + value)
        .metadata("key");
  };
  EXPECT_EQ(read(0, bytes_of(uint8_t{255})), "255");
  EXPECT_EQ(read(1, bytes_of(int8_t{-128})), "-128");
  EXPECT_EQ(read(2, bytes_of(uint16_t{65535})), "65535");
  EXPECT_EQ(read(3, bytes_of(int16_t{-32768})), "-32768");
  EXPECT_EQ(read(4, bytes_of(UINT32_MAX)), "4294967295");
  EXPECT_EQ(read(5, bytes_of(INT32_MIN)), "-2147483648");
  EXPECT_EQ(read(6, bytes_of(0.1F)), "0.1");
  EXPECT_EQ(read(7, bytes_of(true)), "true");
  EXPECT_EQ(read(9, bytes_of(8U, uint64_t{2}) + text("a") + text("\"")), R"(["a","\""])");
  EXPECT_EQ(read(10, bytes_of(UINT64_MAX)), "18446744073709551615");
  EXPECT_EQ(read(11, bytes_of(INT64_MIN)), "-9223372036854775808");
  EXPECT_EQ(read(12, bytes_of(0.123456789012)), "0.123456789012");
  EXPECT_EQ(read(12, bytes_of(kInf)), "null");
}

}  // namespace
}  // namespace keen::test
