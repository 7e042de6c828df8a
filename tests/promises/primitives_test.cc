// Graph files name primitives and their attributes, so none that a release had may change or go.

#include <fmt/ranges.h>
#include <keen/dispatch/op.h>

#include <fstream>
#include <set>

#include "tests/expect.h"

namespace keen::test {
namespace {

const char* type_of(const bool* /*value*/) { return "bool"; }
const char* type_of(const int64_t* /*value*/) { return "int"; }
const char* type_of(const double* /*value*/) { return "float"; }
const char* type_of(const Dim* /*value*/) { return "size"; }
const char* type_of(const Scalar* /*value*/) { return "scalar"; }
const char* type_of(const Shape* /*value*/) { return "shape"; }
const char* type_of(const Ints* /*value*/) { return "ints"; }
const char* type_of(const Size2* /*value*/) { return "pair"; }
const char* type_of(const Dtype* /*value*/) { return "dtype"; }
const char* type_of(const Device* /*value*/) { return "device"; }

/// "softmax 1 dim:int log:bool": its name, how many results it has, and its attributes.
class Description final : detail::AttributeVisitor {
 public:
  explicit Description(const detail::Op& op)
      : text(fmt::format("{} {}", op.name, op.result_count)) {
    std::vector<uint64_t> attributes(op.attribute_bytes / sizeof(uint64_t) + 1);
    if (op.visit != nullptr) op.visit(attributes.data(), *this);
  }

  std::string text;

 private:
  void visit(std::string_view name, detail::Attribute attribute) override {
    attribute.visit(
        [&](const auto* value) { text += fmt::format(" {}:{}", name, type_of(value)); });
  }
};

TEST(Primitives, OfVersion1AreAllThereUnchanged) {
  std::set<std::string> now;
  for (const detail::Op* op : detail::registered_ops()) now.insert(Description(*op).text);
  std::ifstream file(KEEN_TESTS_DIR "/promises/primitives_v1.txt");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) EXPECT_TRUE(now.contains(line)) << line;
  EXPECT_GT(count, 100) << fmt::format("{}", fmt::join(now, "\n"));
}

TEST(Version, HasItsNumber) {
  EXPECT_EQ(fmt::format("{}.{}.{}", KEEN_VERSION_NUMBER / 10'000, KEEN_VERSION_NUMBER / 100 % 100,
                        KEEN_VERSION_NUMBER % 100),
            KEEN_VERSION);
}

}  // namespace
}  // namespace keen::test
