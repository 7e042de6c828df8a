// .mlir files that people and other tools have written.

#include <regex>

#include "tests/graph/graph_files.h"

namespace keen::test {
namespace {

using testing::HasSubstr;

constexpr char kByHand[] = R"(// Twice a product.
"graph.format"() {version = 1, outputs = 1} : () -> ()
"graph.size"() {name = "n", min = 1, max = 9} : () -> ()
%x = "graph.input"() {name = "x", sizes = ["n", 2]} : () -> tensor<?x2xf32>
%w = "graph.constant"() {value = dense<2.0> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
%y = "keen.matmul"(%x, %w) {transpose_a = false, transpose_b = false} : (tensor<?x2xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
%z = "keen.view"(%y) {shape = ["3*n"]} : (tensor<?x3xf32>) -> tensor<?xf32>
"graph.output"(%z) {name = "z"} : (tensor<?xf32>) -> ()
)";

TEST_F(GraphFiles, TakeTextAsEditorsLeaveIt) {
  for (const std::string& text :
       {std::string(kByHand),
        "\xef\xbb\xbf" + std::regex_replace(kByHand, std::regex("\n"), "\r\n"),
        std::regex_replace(kByHand, std::regex("\n"), "\r"),
        "module {\n" + std::string(kByHand) + "}"}) {
    EXPECT_TRUE(holds(loaded("a.txt", text).run({tensor({{1.F, 2.F}})})[0], {6, 6, 6}));
  }
}

TEST_F(GraphFiles, GiveTheLineAndColumnOfAMistake) {
  const auto edited = [&](const std::string& old, const std::string& with) {
    return loaded("a.mlir", replaced(kByHand, old, with));
  };
  EXPECT_ERROR(kFile, "a.mlir:2:1: it has the format version 7",
               edited("version = 1", "version = 7"));
  EXPECT_ERROR(kFile, "a.mlir:6:1: \"keen.matmull\" is an unknown op", edited("matmul", "matmull"));
  EXPECT_ERROR(kFile, "a.mlir:6:24: %v is not defined", edited("%x, %w", "%x, %v"));
  EXPECT_ERROR(kFile, "a.mlir:6:23: expected ',' or ')', but found \"%w)\"",
               edited("%x, %w", "%x %w"));
  EXPECT_ERROR(kFile, "a.mlir:6:1: \"keen.matmul\": cannot multiply [n, 2] by [2, 3]",
               edited("transpose_b = false", "transpose_b = true"));
  EXPECT_ERROR(kFile, "the attribute transpose_a is missing", edited("transpose_a = false, ", ""));
  EXPECT_ERROR(kFile, "it takes no attribute \"bias\"",
               edited("transpose_a", "bias = 1, transpose_a"));
  EXPECT_ERROR(kFile, "expected true or false in the attribute transpose_a",
               edited("= false", "= 0"));
  EXPECT_ERROR(kFile, "a.mlir:7:1: \"keen.view\": nothing before it gives the size \"m\" a value",
               edited("3*n", "3*m"));
  EXPECT_ERROR(kFile, "a.mlir:5:40: the list has 1 items, but its type says 2",
               edited("dense<2.0>", "dense<[[1.0, 2.0, 3.0]]>"));
  EXPECT_ERROR(kFile, "1.0e99 is not a number that f32 can hold", edited("2.0", "1.0e99"));
  EXPECT_ERROR(kFile, "a.mlir:7:43: operand 0 is a tensor<?x3xf32>, not a tensor<?x4xf32>",
               edited("(tensor<?x3xf32>)", "(tensor<?x4xf32>)"));
  EXPECT_ERROR(
      kFile, "a value is tensor<?x3xf32>, but the file says tensor<?x3xf64>",
      loaded("a.mlir", std::regex_replace(kByHand, std::regex("3xf32>(\n%z|\\) -> tensor<\\?xf32)"),
                                          "3xf64>$1")));
  EXPECT_ERROR(kFile, "nested too deeply", edited("[\"3*n\"]", std::string(100'000, '[')));
}

TEST_F(GraphFiles, TakeASizeWhoseBoundsAreEqual) {
  const Graph graph = through_files(loaded("a.mlir", R"(
      "graph.format"() {version = 1, outputs = 1} : () -> ()
      "graph.size"() {name = "n", min = 2, max = 2} : () -> ()
      %x = "graph.input"() {name = "x", sizes = ["n"]} : () -> tensor<?xf32>
      "graph.output"(%x) {name = "y"} : (tensor<?xf32>) -> ())"));
  EXPECT_TRUE(holds(graph.run({ones({2})})[0], {1, 1}));
}

TEST_F(GraphFiles, GiveAResultTheLayoutThatTheyState) {
  const Tensor kernel = randn({4, 3, 1, 1});
  const auto function = [&](const Tensor& x) { return conv2d(x, kernel); };
  const Tensor x = randn({2, 3, 5, 5});
  const std::string text = saved(trace(function, {x}), "a.mlir");
  EXPECT_FALSE(loaded("b.mlir", text).run({x})[0].is_contiguous());
  const Tensor relaid =
      loaded("b.mlir", replaced(text, ", graph.layouts = [[0, 2, 3, 1]]", "")).run({x})[0];
  EXPECT_TRUE(relaid.is_contiguous());
  EXPECT_TRUE(matches(relaid, function(x)));
}

TEST_F(GraphFiles, KeepAnyBytesInAName) {
  const std::string text = replaced(kByHand, R"(name = "z")", R"(name = "\"\\\n\t\c3\A9e")");
  const Graph graph = through_files(loaded("a.mlir", text));
  EXPECT_THAT(graph.run_named({{"x", ones({1, 2})}}).keys(), testing::ElementsAre("\"\\\n\tée"));
  EXPECT_ERROR(kFile, R"(a.mlir:8:30: expected \", \\, \n, \t or two hexadecimal digits)",
               loaded("a.mlir", replaced(kByHand, R"("z")", R"("z\4g")")));
}

TEST_F(GraphFiles, TakeTextAsMlirPrintsIt) {
  // 1, 2 and 4 as little-endian float32, twice.
  std::string body = replaced(kByHand, "dense<2.0>",
                              R"(dense<"0x0000803F00000040000080400000803F0000004000008040">)");
  body = replaced(body, "\n%z", " loc(\"product\")\n%z");
  body = replaced(body, "\n%y", " loc(#loc1)\n%y");
  const Graph graph = loaded("a.mlir", "#loc = loc(unknown)\n\"builtin.module\"() ({\n" + body +
                                           "}) : () -> () loc(#loc)\n"
                                           "#loc1 = loc(callsite(\"f)\" at \"a.cc\":3:4))\n");
  EXPECT_TRUE(holds(graph.run({tensor({{1.F, 2.F}})})[0], {3, 6, 12}));
  EXPECT_THAT(saved(graph, "b.mlir"), HasSubstr("loc(\"product\")"));
}

TEST_F(GraphFiles, NameAMistakeInTheirStructureOrInAConstant) {
  const auto edited = [&](const std::string& old, const std::string& with) {
    return loaded("a.mlir", replaced(kByHand, old, with));
  };
  EXPECT_ERROR(kFile, "a.mlir:2:4: expected \"graph.format\" first",
               edited("\"graph.format", "   \"graph.other"));
  EXPECT_ERROR(kFile, "a.mlir:7:1: %y is defined twice", edited("%z =", "%y ="));
  EXPECT_ERROR(kFile, "a.mlir:7:1: there are 2 names for 1 results", edited("%z =", "%z:2 ="));
  EXPECT_ERROR(kFile, "there are 2 operands, but 1 types", edited(", tensor<2x3xf32>)", ")"));
  EXPECT_ERROR(kFile, "a.mlir:5:1: its one result must be a tensor<3x2xf32>, as its value is",
               edited("2x3xf32>}", "3x2xf32>}"));
  EXPECT_ERROR(kFile, "no constant can be a tensor<?x3xf32>", edited("2x3xf32>}", "?x3xf32>}"));
  EXPECT_ERROR(kFile, "a.mlir:5:40: tensor<2x3xf32> needs 0x and 48 hexadecimal digits",
               edited("2.0", "\"0x00\""));
  EXPECT_ERROR(kFile, "a.mlir:5:44: expected a hexadecimal digit",
               edited("2.0", "\"0x0g" + std::string(46, '0') + "\""));
  EXPECT_ERROR(kFile, "expected a list of true and false",
               edited("2.0> : tensor<2x3xf32>", "\"0x3F\"> : tensor<2x3xi1>"));
  EXPECT_ERROR(kFile, "the resource w is there twice",
               edited("// Twice a product.",
                      R"({-# dialect_resources: {builtin: {w: "0x00", w: "0x00"}} #-})"));
  EXPECT_ERROR(kFile, "the outermost block takes no arguments",
               loaded("a.mlir", "\"builtin.module\"() ({ ^bb0(%a: tensor<f32>):\n" +
                                    std::string(kByHand) + "}) : () -> ()"));
}

}  // namespace
}  // namespace keen::test
