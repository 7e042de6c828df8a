#include <keen/core/symbol.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

using detail::same;
using detail::substitute;
using detail::symbol;

TEST(Dim, IsOneWordAndDoesNotTruncateReals) {
  EXPECT_EQ(sizeof(Dim), sizeof(int64_t));
  EXPECT_FALSE((std::is_convertible_v<double, Dim>));
}

TEST(Dim, DividesRoundingDown) {
  EXPECT_EQ((Dim(7) / 2).value(), 3);
  EXPECT_EQ((Dim(-7) / 2).value(), -4);
  EXPECT_EQ((Dim(-7) % 2).value(), 1);
  EXPECT_ERROR(kValue, "by zero", Dim(1) / 0);
}

TEST(Dim, RefusesToOverflow) {
  EXPECT_ERROR(kShape, "overflow", Dim(int64_t{1} << 40) * (int64_t{1} << 40));
}

TEST(Dim, GivesEqualExpressionsOneForm) {
  const Dim n = symbol("n", 1, 100);
  const Dim m = symbol("m", 1, 100);
  EXPECT_TRUE(same((n + 1) * (m + 2), m * n + 2 * n + m + 2));
  EXPECT_TRUE(same(n * m * 6 / (2 * m), 3 * n));
  EXPECT_TRUE(same(n + 3 - n, 3));
  EXPECT_EQ(to_string(2 * n + 1), "2*n + 1");
}

TEST(Dim, ComparesOnlyWhatItsBoundsDecide) {
  const Dim n = symbol("n", 1, 100);
  EXPECT_TRUE(n > 0);
  EXPECT_TRUE(n <= 100);
  EXPECT_TRUE(n != n + 1);
  EXPECT_ERROR(kTrace, "depends on a dynamic size", n < 50);
  EXPECT_ERROR(kTrace, "depends on a dynamic size", n == 1);
  EXPECT_ERROR(kTrace, "sym_size", n.value());
}

TEST(Dim, DecidesNoComparisonThatSomeSizeWouldContradict) {
  const Dim n = symbol("n", 1, 12);
  const Dim least = detail::smaller(n, 4);
  const Dim most = detail::larger(n, 7);
  for (const Dim expression : {least, most, n / 3, -least * most, most / least, (5 - n) / 2}) {
    for (int64_t bound = -50; bound <= 15; ++bound) {
      for (int64_t size = 1; size <= 12; ++size) {
        const int64_t value =
            substitute(expression, std::vector<detail::Binding>{{n, size}}).value();
        EXPECT_TRUE(value < bound || !detail::known_less(expression, bound)) << expression;
        EXPECT_TRUE(value > bound || !detail::known_less(bound, expression)) << expression;
      }
    }
  }
  EXPECT_TRUE(least < 5 && most > 6 && n / 3 < 5);
}

TEST(Dim, EvaluatesAsIntegersWould) {
  const Dim n = symbol("n", 1, 100);
  const Dim expression = (n * n - 7) / 3 + detail::smaller(n, 5) * (n % 4);
  for (int64_t value = 3; value <= 20; ++value) {
    const std::vector<detail::Binding> bindings{{n, value}};
    EXPECT_EQ(substitute(expression, bindings).value(),
              (value * value - 7) / 3 + std::min<int64_t>(value, 5) * (value % 4));
  }
}

}  // namespace
}  // namespace keen::test
