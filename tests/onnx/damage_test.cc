#include <fmt/format.h>

#include <filesystem>

#include "tests/onnx/importing.h"

namespace keen::test {
namespace {

constexpr char kNetwork[] = R"(
    g (float[1, 1, 4, 4] x) => (float[] y)
        <float[2, 1, 1, 2] w = {1, 2, 3, 4}, int64[2] shape = {0, -1}, int64[1] zero = {0}, int64[1] two = {2},
         float[4] scales = {1, 1, 2, 1.5}, int64[8] pads = {0, 0, 1, 0, 0, 0, 1, 2}> {
      a = Conv<pads = [0, 1, 0, 0], strides = [1, 1], group = 1>(x, w)
      b, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)
      c = Resize<mode = "linear">(b, , scales)
      d = Pad<mode = "reflect">(c, pads)
      e = Transpose<perm = [0, 1, 3, 2]>(d)
      f = Reshape(e, shape)
      h, i = Split<axis = 1, num_outputs = 2>(f)
      j = Slice(h, zero, two, zero)
      k = Gather<axis = 1>(j, two)
      y = Softmax(k)
    })";

TEST(DamagedModel, IsNamedWhereverItIsCut) {
  const Folder folder;
  const std::string bytes = model_bytes(18, kNetwork);
  ASSERT_TRUE(holds(onnx_import(folder.write("whole.onnx", bytes))(ones({1, 1, 4, 4}))[0], {1}));
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_ERROR(kFile, "cut.onnx: ", onnx_import(folder.write("cut.onnx", bytes.substr(0, size))))
        << size;
  EXPECT_ERROR(kFile, "none.onnx", onnx_import(folder.path() + "/none.onnx"));
  EXPECT_ERROR(kFile, "page.onnx: it is not an ONNX model",
               onnx_import(folder.write("page.onnx", "<html>")));
}

TEST(DamagedModel, RunsOrThrowsWhateverByteChanges) {
  const Folder folder;
  const std::string bytes = model_bytes(18, kNetwork);
  int refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const int change : {1, 2, 8, 0x80}) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ change);
      try {
        onnx_import(folder.write("damaged.onnx", damaged))(ones({1, 1, 4, 4}));
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, std::ssize(bytes));
}

TEST(DamagedModel, MustDefineEachNameOnceAndFirst) {
  EXPECT_ERROR(kFile, "\"y\" is used before it is defined",
               imported(15, "g (float[1] x) => (float[1] y) { y = Add(x, y) }"));
  EXPECT_ERROR(kFile, "\"y\" is defined twice",
               imported(15, "g (float[1] x) => (float[1] y) { y = Neg(x)  y = Abs(x) }"));
  EXPECT_ERROR(kFile, "needs 1000000000000 elements, but has 1",
               imported(15, "g () => (float[1] w) <float[1000000, 1000000] w = {1}> {}"));
}

TEST(DamagedModel, CannotResizeOneAxisTwice) {
  const OnnxModule module = imported(18, R"(g (float[8] x) => (float[] y) <int64[2] to = {2, 16}> {
      y = Resize<mode = "linear", axes = [0, -1]>(x, , , to) })");
  EXPECT_ERROR(kValue, "repeat", module(ones({8})));
}

TEST(DamagedModel, CannotGiveARecurrentLayerAnotherRank) {
  const OnnxModule module = imported(15, R"(g (float[1, 1, 1, 1] x) => (float[] y)
      <float[1, 3, 1] w = {1, 2, 3}> { y = GRU<hidden_size = 1>(x, w, w) })");
  EXPECT_ERROR(kValue, "its input 0 must have 3 dimensions", module(ones({1, 1, 1, 1})));
}

TEST(DamagedModel, CannotSampleFewerImagesThanItHas) {
  const OnnxModule module = imported(20, R"(g (float[2, 1, 1, 1] x, float[1, 1, 1, 2] grid)
      => (float[] y) { y = GridSample(x, grid) })");
  EXPECT_ERROR(kValue, "does not fit", module(ones({2, 1, 1, 1}), zeros({1, 1, 1, 2})));
}

TEST(DamagedModel, CannotOverflowASize) {
  const OnnxModule pads = imported(15, R"(g (float[2] x) => (float[] y)
      <int64[2] p = {0, 9223372036854775807}> { y = Pad<mode = "reflect">(x, p) })");
  EXPECT_THROW(pads(ones({2})), Error);
  const OnnxModule marks = imported(15, R"(g (int64[1] x, float depth) => (float[] y)
      <float[2] v = {0, 1}> { y = OneHot(x, depth, v) })");
  EXPECT_ERROR(kValue, "is out of range", marks(zeros({1}, kInt64), tensor(1e30)));
}

TEST(DamagedModel, CannotNestWithoutEnd) {
  const auto nested = [](int depth) {
    std::string body = "y0 = Neg(x)";
    for (int i = 1; i <= depth; ++i) {
      body = fmt::format(
          "y{0} = If<then_branch = a () => (float[] y{1}) {{ {2} }}, else_branch = b () => "
          "(float[] z) {{ z = "
          "Abs(x) }}>(c)",
          i, i - 1, body);
    }
    return imported(18,
                    fmt::format("g (bool c, float[1] x) => (float[1] y{}) {{ {} }}", depth, body));
  };
  EXPECT_TRUE(holds(nested(30)(tensor(true), ones({1}))[0], {-1}));
  EXPECT_ERROR(kFile, "subgraphs are nested over 30 deep", nested(31));
}

TEST(DamagedModel, CannotUnfoldIntoFarMoreThanItsSize) {
  // Each function calls the next twice, with 64 KiB of text.
  const std::string head = R"( <domain: "own", opset_import: ["" : 18, "own" : 1]> )";
  std::string text =
      "g (float[1] x) => (float[1] y) { y = own.F0<k = \"" + std::string(1 << 16, 'a') + "\">(x) }";
  for (int i = 0; i < 20; ++i) {
    text += head + fmt::format(
                       "F{0} <k> (a) => (c) {{ b = own.F{1}<k: string = @k>(a)  c = own.F{1}<k: "
                       "string = @k>(b) }}",
                       i, i + 1);
  }
  EXPECT_ERROR(kFile, "would pass the limit of 100 times its size",
               imported(18, text + head + "F20 <k> (a) => (c) { c = Neg(a) }"));
}

TEST(ExternalData, ComesOnlyFromWithinTheModelsFolder) {
  namespace fs = std::filesystem;
  const Folder outer;
  const std::array values{9.0F, 1.5F, 2.5F};
  const std::string elements(reinterpret_cast<const char*>(values.data()), sizeof(values));
  fs::create_directories(outer.path() + "/model/parts");
  outer.write("model/parts/w.bin", elements);
  const std::string outside = outer.write("other.bin", elements);
  fs::create_symlink(outside, outer.path() + "/model/link.bin");
  fs::create_directory_symlink(outer.path(), outer.path() + "/model/up");
  const auto weight_in = [&](const std::string& location, const std::string& offset = "4") {
    const std::string bytes = model_bytes(15, "g () => (float[2] w) <float[2] w = {0, 0}> {}");
    return onnx_import(
        outer.write("model/m.onnx", with_external_data(bytes, location, offset)))()[0];
  };
  EXPECT_TRUE(holds(weight_in("parts/w.bin"), {1.5, 2.5}));
  for (const std::string& location :
       std::vector<std::string>{"../other.bin", outside, "parts/../../other.bin", "link.bin",
                                "up/other.bin", "parts", "", std::string("parts/w.bin\0x", 13)})
    EXPECT_ERROR(kFile, "which is no file within the model's folder", weight_in(location))
        << location;
  EXPECT_ERROR(kFile, "\"gone.bin\": No such file", weight_in("gone.bin"));
  EXPECT_ERROR(kFile, "\"parts/w.bin\" is cut short", weight_in("parts/w.bin", "8"));
  EXPECT_ERROR(kFile, "is cut short", weight_in("parts/w.bin", "18446744073709551615"));
  EXPECT_ERROR(kFile, "no count of bytes", weight_in("parts/w.bin", "-4"));
}

}  // namespace
}  // namespace keen::test
