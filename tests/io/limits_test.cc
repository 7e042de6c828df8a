// The limits of docs/limits.md. Those of ONNX and of tokenizers are tested with their libraries.

#include <sys/stat.h>
#include <zlib.h>

#include "tests/io/files.h"

namespace keen::test {
namespace {

using namespace std::string_literals;
using Limits = FilesTest;

constexpr int kTooManyTensors = 250'001;

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

std::string with_length(const std::string& text) { return bytes_of(uint64_t{text.size()}) + text; }

/// Copies of `text`, in which @ stands for each one's number.
std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    for (const char c : text) all += c == '@' ? fmt::format("{:06}", i) : std::string(1, c);
  }
  return all;
}

StateDict load_bytes(const std::string& bytes) { return load(Folder().write("file", bytes)); }

Graph load_graph(const std::string& bytes) { return Graph::load(Folder().write("file", bytes)); }

Graph load_nodes(const std::string& nodes) {
  return load_graph("\"graph.format\"() {version = 1, outputs = 0} : () -> ()\n" + nodes);
}

std::string gguf_start(uint64_t tensors, uint64_t keys) {
  return "GGUF" + bytes_of(3U, tensors, keys);
}

/// A .keen file whose nodes are all one table, with this name.
std::string with_shared_node(uint32_t count, const std::string& name) {
  using Short = uint16_t;
  // The root, and the block with its vtable before it.
  std::string body = bytes_of(12U, Short{8}, Short{8}, Short{0}, Short{4}, 8U, 4U, count);
  for (uint32_t left = count; left > 0; --left) body += bytes_of(4 * left + 8);
  body +=
      bytes_of(Short{6}, Short{8}, Short{4}, Short{0}, 8U, 4U, static_cast<uint32_t>(name.size()));
  body += name + "\0\0\0\0"s;
  const std::string rest =
      bytes_of(uint64_t{64 + body.size()}, uint64_t{64}) + std::string(32, '\0');
  const std::string summed = body + rest;
  const uint32_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(summed.data()), summed.size());
  return "\x89KEEN\r\n\x1a" + bytes_of(1U, sum) + rest + body;
}

TEST_F(Limits, BoundTheRank) {
  EXPECT_ERROR(kFile, "17 dimensions, and a tensor can have 16",
               load_bytes(with_length(R"({"a":{"dtype":"U8","shape":[)" + repeated("1,", 16) +
                                      R"(1],"data_offsets":[0,1]}})") +
                          "x"));
  EXPECT_ERROR(kFile, "17 dimensions, and a tensor can have 16",
               load_bytes(gguf_start(1, 0) + with_length("a") + bytes_of(17U)));
  EXPECT_ERROR(kFile, "over 16 dimensions",
               load_idx(folder.write("idx", idx_bytes(8, std::vector<uint32_t>(17, 1), "x"))));
  EXPECT_ERROR(kFile, "only 16 dimensions",
               load_nodes(R"(%x = "graph.input"() : () -> tensor<)" + repeated("1x", 17) + "f32>"));
}

TEST_F(Limits, BoundHeaders) {
  std::filesystem::resize_file(folder.write("a", bytes_of(uint64_t{100'000'001}) + "{"),
                               100'000'009);
  EXPECT_ERROR(kFile, "the format allows 100000000", load(at("a")));
  std::filesystem::resize_file(folder.write("b", "\x93NUMPY\2\0"s + bytes_of(1'048'577U)),
                               2'000'000);
  EXPECT_ERROR(kFile, "the limit is 1048576", load_tensor(at("b")));
  EXPECT_ERROR(kFile, "10001 keys, and the limit is 10000", load_bytes(gguf_start(0, 10'001)));
}

TEST_F(Limits, BoundTheNumberOfTensors) {
  constexpr const char* kMessage = "250001 tensors, and the limit is 250000";
  EXPECT_ERROR(kFile, kMessage, load_bytes(gguf_start(kTooManyTensors, 0)));
  EXPECT_ERROR(kFile, kMessage,
               load_bytes(R"({"weight_map":{)" + repeated(R"("@":"a",)", kTooManyTensors - 1) +
                          R"("z":"a"}})"));
  EXPECT_ERROR(
      kFile, kMessage,
      load_bytes(with_length(
          "{" +
          repeated(R"("@":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)", kTooManyTensors) +
          R"("__metadata__":{}})")));
  StateDict state;
  const Tensor one = ones({1});
  for (int i = 0; i < kTooManyTensors; ++i) state[fmt::format("{:06}", i)] = one;
  EXPECT_ERROR(kValue, "the limit for a file is 250000", save(state, at("a.npz")));
}

TEST_F(Limits, BoundJsonButNotWhatIsInItsStrings) {
  const auto with = [](const std::string& value) {
    return load_bytes(R"({"weight_map":{},"a":)" + value + "}");
  };
  EXPECT_TRUE(with(repeated("[", 31) + repeated("]", 31)).empty());
  EXPECT_ERROR(kFile, "nested over 32 deep", with(repeated("[", 32) + repeated("]", 32)));
  EXPECT_TRUE(with(R"("\")" + repeated("[", 99) + R"(\\")").empty());
  EXPECT_ERROR(kFile, "over 8388608 values", with("[" + std::string(1 << 23, ',') + "]"));
}

TEST_F(Limits, BoundTheDepthOfGgufLists) {
  const auto nested = [](int depth) {
    std::string file = gguf_start(0, 1) + with_length("a") + bytes_of(9U);
    for (int i = 1; i < depth; ++i) file += bytes_of(9U, uint64_t{1});
    return load_bytes(file + bytes_of(0U, uint64_t{0}));
  };
  EXPECT_EQ(nested(8).metadata("a"), "[[[[[[[[]]]]]]]]");
  EXPECT_ERROR(kFile, "lists over 8 deep", nested(9));
}

TEST_F(Limits, BoundGgufTensorsThatOverlap) {
  const auto sharing = [](int count) {
    constexpr uint64_t kBytes = 1 << 20;
    std::string file = gguf_start(count, 0);
    for (int i = 0; i < count; ++i)
      file += with_length(std::to_string(i)) + bytes_of(1U, kBytes, 24U, uint64_t{0});
    return load_bytes(file + std::string(kBytes + 32, '\0'));
  };
  EXPECT_EQ(sharing(2).size(), 2);
  EXPECT_ERROR(kFile, "tensors would pass the limit of 100 times its size and 256 MiB",
               sharing(400));
}

TEST_F(Limits, BoundWhatAnArchiveUnpacksTo) {
  const Tensor nothing = zeros({1 << 20});
  save_tensor(nothing, at("a.npz"), {.compress = true});
  EXPECT_TRUE(matches(load_tensor(at("a.npz")), nothing));
  std::string bytes = contents("a.npz");
  bytes.replace(bytes.rfind("PK\1\2") + 24, 4, bytes_of(4'000'000'000U));
  EXPECT_ERROR(kFile, "unpacked members would pass the limit of 1100 times", load_bytes(bytes));
}

TEST_F(Limits, BoundTheCellsOfACsvFile) {
  const CsvOptions options{.separator = ',', .header = true};
  const std::string wide = "a,b" + std::string(10'000'000, ',') + "\n1,2\n";
  EXPECT_ERROR(kFile, "columns would pass the limit",
               load_csv(folder.write("a.csv", wide), options));
  const std::string ragged = "a,b" + std::string(100'000, ',') + repeated("\n1,2", 1000);
  EXPECT_ERROR(kFile, "short rows, once padded, would pass the limit",
               load_csv(folder.write("b.csv", ragged), options));
}

TEST_F(Limits, BoundTheStringsThatAGraphsTablesShare) {
  const std::string name(1 << 16, 'a');
  EXPECT_ERROR(kFile, "is unknown", load_graph(with_shared_node(2, name)));
  EXPECT_ERROR(kFile, "strings would pass the limit", load_graph(with_shared_node(10'000, name)));
}

TEST_F(Limits, BoundAConstantThatIsOneNumberRepeated) {
  const auto constant = [](const std::string& size) {
    const std::string type = "tensor<" + size + "xf32>";
    return load_nodes(R"(%w = "graph.constant"() {value = dense<1.0> : )" + type + "} : () -> " +
                      type);
  };
  EXPECT_ERROR(kFile, "constants would pass the limit", constant("100000000"));
  EXPECT_ERROR(kFile, "constants would pass the limit", constant("1000000000000"));
}

TEST_F(Limits, BoundTheNestingOfAGraph) {
  EXPECT_ERROR(kFile, "regions are nested too deeply: the limit is 64",
               load_nodes(repeated(R"("graph.cond"() ({)", 65)));
  EXPECT_ERROR(kFile, "lists are nested too deeply: the limit is 64",
               load_nodes(R"("keen.view"() {shape = )" + repeated("[", 66)));
}

TEST_F(Limits, BoundASizeExpression) {
  const auto view_as = [](const std::string& size) {
    return load_nodes(repeated(R"("graph.size"() {name = "n@", min = 1, max = 9} : () -> () )", 4) +
                      R"(%x = "graph.input"() {name = "x", sizes = [)" + repeated(R"("n@", )", 4) +
                      R"(1]} : () -> tensor<?x?x?x?x1xf32>
        %y = "keen.view"(%x) {shape = [")" +
                      size + R"("]} : (tensor<?x?x?x?x1xf32>) -> tensor<?xf32>)");
  };
  EXPECT_ERROR(kFile, "over 4096 characters", view_as(repeated("1*", 2048) + "1"));
  EXPECT_ERROR(kFile, "nested too deeply: the limit is 64", view_as(repeated("min(1,", 65)));
  EXPECT_ERROR(kFile, "over 4096 characters",
               view_as(repeated("div(" + repeated("n@+", 4) + "1,1)*", 12) + "1"));
}

TEST_F(Limits, KeepAShardIndexToRegularFilesInItsFolder) {
  const auto with_shard = [&](const std::string& name) {
    return load(folder.write("index.json", R"({"weight_map": {"a": ")" + name + R"("}})"));
  };
  save({{"a", ones({1})}}, at("s.safetensors"));
  EXPECT_EQ(with_shard("./s.safetensors").size(), 1);
  EXPECT_ERROR(kFile, "not a file in the index's folder", with_shard(R"(s.safetensors\u0000x)"));
  ASSERT_EQ(mkfifo(at("pipe").c_str(), 0600), 0);
  EXPECT_ERROR(kFile, "is not a regular file", with_shard("pipe"));
}

}  // namespace
}  // namespace keen::test
