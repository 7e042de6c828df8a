// Files made by hand. tests/interop has those that NumPy makes.

#include "tests/io/files.h"

namespace keen::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string npy_of(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string dict_of(const char* type, const char* shape, const char* fortran_order = "False") {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", type, fortran_order,
                     shape);
}

class Numpy : public FilesTest {
 protected:
  Tensor load_bytes(const std::string& bytes) const {
    return load_tensor(folder.write("file", bytes));
  }
};

TEST_F(Numpy, WritesTheBytesThatTheFormatAsksFor) {
  save_tensor(tensor({1, -2}, kInt16), at("a.NPY"));
  std::string header = dict_of("<i2", "(2,)");
  header.resize(117, ' ');
  EXPECT_EQ(contents("a.NPY"), npy_of(header + "\n", "\1\0\xfe\xff"s));
}

TEST_F(Numpy, ReadsOtherWritersSpellingsOfTheHeader) {
  EXPECT_TRUE(matches(
      load_bytes(npy_of(R"( {"shape":(1L,2L),"fortran_order":False,"descr":"=u1"})", "\1\2")),
      tensor({{1, 2}}, kUInt8)));
  EXPECT_TRUE(holds(load_bytes(npy_of(dict_of("b1", "(2,)"), "\xff\0"s)).sum(), {1}));
}

TEST_F(Numpy, ReadsTheLongerLengthOfVersionsTwoAndThree) {
  for (const char version : {'\2', '\3'}) {
    std::string bytes = npy_of(dict_of("|u1", "(2,)"), "\1\2").insert(10, 2, '\0');
    bytes[6] = version;
    EXPECT_TRUE(holds(load_bytes(bytes), {1, 2}));
  }
}

TEST_F(Numpy, GivesRowMajorTensorsInTheMachinesByteOrder) {
  const Tensor x =
      load_bytes(npy_of(dict_of(">i2", "(2, 3)", "True"), "\0\1\0\2\0\3\0\4\0\5\1\0"s));
  EXPECT_TRUE(matches(x, tensor({{1, 3, 5}, {2, 4, 256}}, kInt16)));
  EXPECT_TRUE(x.is_contiguous());
}

TEST_F(Numpy, KeepsItsValuesWhenTheFileIsOverwrittenInPlace) {
  save_tensor(ones({5000}), at("a.npy"));
  const Tensor x = load_tensor(at("a.npy"));
  folder.write("a.npy", "");
  EXPECT_TRUE(holds(x.sum(), {5000}));
}

TEST_F(Numpy, RefusesAFileCutAnywhere) {
  for (const char* name : {"a.npy", "a.npz"}) {
    save_tensor(ones({3}), at(name));
    const std::string whole = contents(name);
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_ERROR(kFile, "/file: the file is cut short", load_bytes(whole.substr(0, length)))
          << name << length;
    }
  }
}

TEST_F(Numpy, RefusesAHeaderThatIsFalseOrMalformed) {
  EXPECT_ERROR(kFile, "4000000000000 bytes, but only 1 follow",
               load_bytes(npy_of(dict_of("<f4", "(1000000000000,)"), "x")));
  EXPECT_ERROR(kFile, "impossibly large",
               load_bytes(npy_of(dict_of("<f4", "(4294967296, 4294967296)"))));
  EXPECT_ERROR(kFile, "goes on for 1 bytes", load_bytes(npy_of(dict_of("|u1", "()"), "xy")));
  EXPECT_ERROR(kFile, "header needs 4294967295", load_bytes("\x93NUMPY\2\0\xff\xff\xff\xff"s));
  EXPECT_ERROR(kFile, "version 4", load_bytes("\x93NUMPY\4\0\0\0\0\0"s));
  EXPECT_ERROR(kFile, "\"<i3\" is unknown", load_bytes(npy_of(dict_of("<i3", "()"))));
  for (const std::string& header :
       {dict_of("<f4", "(-1,)"), dict_of("<f4", "(99999999999999999999,)"), dict_of("<f4", "(1 2)"),
        dict_of("<", "()"), dict_of("<f4", "()", "0"), dict_of("<f4", "(), 'shape': ()"),
        dict_of("<f4", "()") + "x", "{'descr': '<f4'}"s, "{'descr"s, ""s}) {
    EXPECT_ERROR(kFile, "header is malformed", load_bytes(npy_of(header))) << header;
  }
}

TEST_F(Numpy, ArchivesKeepNamesAndOrderStoredOrCompressed) {
  const StateDict state{
      {"z/é.npy", zeros({100, 100}).t()}, {"", tensor(true)}, {"a/", ones({0, 2})}};
  save(state, at("stored.npz"));
  save(state, at("packed.npz"), {.compress = true});
  EXPECT_TRUE(same_state(load(at("stored.npz")), state));
  EXPECT_TRUE(same_state(load(at("packed.npz")), state));
  EXPECT_GT(contents("stored.npz").size(), 40'000);
  EXPECT_LT(contents("packed.npz").size(), 1000);
  save({}, at("empty.npz"));
  EXPECT_TRUE(load(at("empty.npz")).empty());
}

TEST_F(Numpy, ArchivesLoadWhatCompressesVeryWell) {
  const Tensor x = ones({1}).expand({5'000'000});
  save_tensor(x, at("a.npz"), {.compress = true});
  EXPECT_TRUE(load_tensor(at("a.npz")).equal(x));
}

TEST_F(Numpy, ArchivesAreCheckedAgainstTheirChecksums) {
  save_tensor(tensor({'k', 'e', 'e', 'n'}, kUInt8), at("a.npz"));
  std::string bytes = contents("a.npz");
  bytes.at(bytes.find("keen")) = 's';
  EXPECT_ERROR(kFile, "member \"tensor.npy\": it is damaged: CRC error", load_bytes(bytes));
}

TEST_F(Numpy, RefusesWhatItsFormatsCannotHold) {
  const Tensor x = ones({2});
  EXPECT_ERROR(kDtype, "is bfloat16, which NumPy does not have; convert it with to(kFloat32)",
               save_tensor(x.to(kBFloat16), at("a.npy")));
  EXPECT_ERROR(kDtype, "\"b\" is float8_e5m2",
               save({{"a", x}, {"b", x.to(kFloat8_e5m2)}}, at("a.npz")));
  EXPECT_ERROR(kFile, "no zero byte", save({{"a\0b"s, x}}, at("a.npz")));
  EXPECT_ERROR(kFile, "not UTF-8", save({{"\xff", x}}, at("a.npz")));
  EXPECT_ERROR(kFile, "use save_tensor()", save({{"a", x}}, at("a.npy")));
  EXPECT_THAT(listing(), ElementsAre());
  save_tensor(x, at("a.npy"));
  save({{"a", x}, {"b", x}}, at("a.npz"));
  EXPECT_ERROR(kFile, "use load_tensor()", load(at("a.npy")));
  EXPECT_ERROR(kFile, "holds 2 tensors, not one; use load()", load_tensor(at("a.npz")));
}

}  // namespace
}  // namespace keen::test
