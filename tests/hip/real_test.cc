// AMD's own libraries, with no card.

#include <keen/device/hip/compiler.h>

#include "tests/gpu/sources.h"

namespace keen::test {
namespace {

class Rocm : public testing::Test {
 protected:
  void SetUp() override {
    if (!compiler_.library().usable()) GTEST_SKIP() << compiler_.library().problem();
  }

  void compile_for(const std::string& architecture, const SourceFiles& files) const {
    std::vector<Compilation> jobs;
    for (const auto& file : files) {
      jobs.push_back(
          {file, compiler_.identity(architecture), [&](const auto& name, const auto& source) {
             return compiler_.compile(name, source, architecture);
           }});
    }
    compile_all(jobs);
  }

  detail::hip::Compiler compiler_{6};
};

TEST_F(Rocm, HasEverySymbolAndSaysThatThereIsNoCard) {
  EXPECT_EQ(detail::hip::runtime().library.problem(), "");
  if (device_count(kHIP) == 0) {
    EXPECT_ERROR(kDevice, "hip:0 is not available: the driver sees no card", ones({1}, kHIP));
  }
}

// KEEN_TEST_PART=2/3 takes the second of three parts, since hipRTC uses one core in a process.
TEST_F(Rocm, CompilesEveryKernelForAnMi300) {
  int part = 1, parts = 1;
  char slash = 0;
  std::istringstream(detail::environment("KEEN_TEST_PART")) >> part >> slash >> parts;
  SourceFiles files = kernel_sources(50, "64");
  std::erase_if(files,
                [&, number = 0](const auto&) mutable { return number++ % parts != part - 1; });
  compile_for("gfx942:sramecc+:xnack-", files);
}

TEST_F(Rocm, CompilesEachTemplateForOtherCards) {
  compile_for("gfx90a", one_of_each_template(kernel_sources(50, "64")));
  compile_for("gfx1100", one_of_each_template(kernel_sources(50, "32")));
}

TEST_F(Rocm, QuotesTheCompilersError) {
  EXPECT_ERROR(kDevice, "undeclared identifier 'nowhere'",
               compiler_.compile("bad", "__global__ void bad() { nowhere(); }", "gfx942"));
}

}  // namespace
}  // namespace keen::test
