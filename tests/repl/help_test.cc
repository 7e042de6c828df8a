#include "tools/repl/help.h"

#include <fstream>
#include <regex>

#include "tests/expect.h"
#include "tools/repl/runtime/display.h"

namespace keen::detail::repl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string help_on(std::string_view name) {
  set_help_headers(KEEN_HEADERS);
  testing::internal::CaptureStdout();
  help(name);
  return testing::internal::GetCapturedStdout();
}

TEST(Help, GivesAFunctionWithItsCommentAndItsOptions) {
  EXPECT_THAT(help_on("conv2d"), AllOf(HasSubstr("<keen/ops/convolution.h>"), HasSubstr("///"),
                                       HasSubstr("Tensor conv2d("), HasSubstr("groups = 1")));
  EXPECT_THAT(help_on("tanh"), HasSubstr("Tensor tanh(const Tensor& x)"));
  EXPECT_THAT(help_on("KEEN_MODULE"), HasSubstr("Lists a module's members"));
}

TEST(Help, GivesThePublicPartOfAClass) {
  EXPECT_THAT(help_on("Graph"), AllOf(HasSubstr("void save("), Not(HasSubstr("executable_;"))));
  EXPECT_THAT(help_on("nn::Linear"), HasSubstr("in_features"));
  EXPECT_THAT(help_on("Graph::save"), AllOf(HasSubstr(".mlir"), Not(HasSubstr("void run"))));
  EXPECT_THAT(help_on("retain_grad"), HasSubstr("in Tensor"));
}

TEST(Help, SuggestsNamesAndHidesInternals) {
  EXPECT_THAT(help_on("maxpool"), AllOf(HasSubstr("nothing called"), HasSubstr("max_pool2d")));
  EXPECT_THAT(help_on("format_tensor"), HasSubstr("nothing called"));
  EXPECT_THAT(help_on(""), HasSubstr("Ctrl-C"));
}

TEST(Help, KnowsEveryFunctionOfTheReference) {
  set_help_headers(KEEN_HEADERS);
  std::ifstream reference(KEEN_TESTS_DIR "/../docs/reference/ops.md");
  const std::regex declaration(R"(^(?:Tensor|void|bool|Graph) (\w+)\()");
  int count = 0;
  for (std::string line; std::getline(reference, line);) {
    std::smatch match;
    if (!std::regex_search(line, match, declaration)) continue;
    EXPECT_TRUE(has_help(match[1].str())) << line;
    ++count;
  }
  EXPECT_GT(count, 200);
}

}  // namespace
}  // namespace keen::detail::repl
