#include "tools/repl/statements.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace keen::detail::repl {
namespace {

using testing::ElementsAre;

std::vector<Statement> whole(std::string_view text) {
  const auto statements = statements_of(text);
  EXPECT_TRUE(statements) << text;
  return statements.value_or(std::vector<Statement>());
}

std::vector<std::string> texts_of(std::string_view text) {
  std::vector<std::string> texts;
  for (const Statement& statement : whole(text)) texts.push_back(statement.text);
  return texts;
}

TEST(Statements, EndAtSemicolonsOutsideBrackets) {
  EXPECT_THAT(texts_of("int a = 1;; f([] { g(); }); a // and; so"),
              ElementsAre("int a = 1", "f([] { g(); })", "a"));
  EXPECT_THAT(texts_of("for (;;) f(); { g(); } h()"),
              ElementsAre("for (;;) f();", "{ g(); }", "h()"));
  EXPECT_THAT(texts_of("int f() { return 1; } f()"), ElementsAre("int f() { return 1; }", "f()"));
  EXPECT_THAT(texts_of("struct A {} a; a"), ElementsAre("struct A {} a", "a"));
  EXPECT_THAT(texts_of(" /* nothing */ "), ElementsAre());
}

TEST(Statements, KeepTheirLaterClauses) {
  for (const char* text : {"if (a) b(); else if (c) { d(); } else e();", "do a(); while (b);",
                           "try { a(); } catch (int) {} catch (...) {}", "#if A\nb;\nc;\n#endif"}) {
    EXPECT_THAT(texts_of(text), ElementsAre(text));
  }
  EXPECT_THAT(texts_of("a(); while (b) c();"), ElementsAre("a()", "while (b) c();"));
}

TEST(Statements, SeeNoBracketsInLiterals) {
  for (const char* text : {R"(f("(;\""))", "f(')', '\\'', 1'000)", "f(R\"x()\";\n)x\")"})
    EXPECT_THAT(texts_of(text), ElementsAre(text));
}

TEST(Statements, WaitForWhatIsMissing) {
  for (const char* text :
       {"f(", "struct A {", "struct A : B", "a +", "int a =", "for (;;)", "/* a",
        "if (a) b(); else", "do {}", "try {}", "template <class T>", "R\"(a",
        "template <class T = int>\nT f(T x)", "#define A \\", "#if A", "a; b <<"}) {
    EXPECT_FALSE(statements_of(text)) << text;
  }
  for (const char* text : {"a++", "1.", "f(a]", "a)", "\"open", "struct A;", "do {} while (a)"})
    EXPECT_TRUE(statements_of(text)) << text;
}

TEST(Statements, TellDeclarationsFromExpressions) {
  for (const char* text :
       {"Tensor x", "auto [a, b] = f()", "nn::Linear l{1, 2}", "const int* p",
        "std::map<int, std::vector<int>> m", "unsigned long n", "Tensor& r = x"}) {
    EXPECT_EQ(whole(text).at(0).kind, Statement::kDeclaration) << text;
  }
  for (const char* text : {"x", "f(x)", "x = y", "x < y", "nn::Linear(1, 2)", "x * 2", "new int"})
    EXPECT_EQ(whole(text).at(0).kind, Statement::kExpression) << text;
}

TEST(Statements, GoOnOverALineThatCouldNotStartOne) {
  EXPECT_TRUE(continues("if (a) b();", "  else c();"));
  EXPECT_TRUE(continues("auto p = data::range(3)", "    .batch(2);"));
  EXPECT_TRUE(continues("int f()", "{"));
  EXPECT_TRUE(continues("int i = 1", "  - 5;"));
  EXPECT_TRUE(continues("bool b = a", "&& c;"));
  EXPECT_FALSE(continues("x", "-x"));
  EXPECT_FALSE(continues("x", ".q"));
  EXPECT_FALSE(continues("x", ".L file(1).h"));
  EXPECT_FALSE(continues("int a;", "{"));
}

}  // namespace
}  // namespace keen::detail::repl
