#include <future>

#include "tests/expect.h"
#include "tests/io/screen.h"

namespace keen::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

std::vector<std::string> split_after(const std::string& text, const std::string& ending) {
  std::vector<std::string> parts;
  for (size_t at = 0, end = 0; (end = text.find(ending, at)) != std::string::npos;
       at = end + ending.size())
    parts.push_back(text.substr(at, end - at));
  return parts;
}

/// What a bar writes to a pipe, each line without its speed.
std::vector<std::string> plain_lines(std::optional<int64_t> steps, int64_t initial,
                                     const std::function<void(ProgressBar&)>& loop) {
  Screen pipe;
  {
    ProgressBar bar("run", steps, {.initial = initial, .file = pipe.file()});
    loop(bar);
  }
  std::vector<std::string> lines = split_after(pipe.finish(), "\n");
  for (std::string& line : lines) {
    if (line.ends_with(" items/s")) line.resize(line.rfind("  "));
  }
  return lines;
}

std::function<void(ProgressBar&)> advancing(int steps) {
  return [steps](ProgressBar& bar) {
    for (int i = 0; i < steps; ++i) bar.advance();
  };
}

std::vector<std::string> drawings(Screen& terminal) {
  return split_after(terminal.finish(), "\x1b[K");
}

TEST(ProgressBar, WritesAPlainLineAfterEachQuarter) {
  Screen pipe;
  {
    ProgressBar bar("epoch 4/4", 8, {.unit = "images", .file = pipe.file()});
    for (int step = 1; step <= 8; ++step) bar.advance(1000, {{"loss", step}});
  }
  EXPECT_THAT(pipe.finish(), MatchesRegex("epoch 4/4  2/8  loss 1.5000  [0-9]+ images/s\n"
                                          "epoch 4/4  4/8  loss 2.5000  [0-9]+ images/s\n"
                                          "epoch 4/4  6/8  loss 3.5000  [0-9]+ images/s\n"
                                          "epoch 4/4  8/8  loss 4.5000  [0-9]+ images/s\n"));
}

TEST(ProgressBar, WritesNothingIfItIsQuiet) {
  Screen pipe;
  {
    ProgressBar bar("epoch", 1, {.file = pipe.file(), .quiet = true});
    bar.advance();
    bar.print("done");
  }
  EXPECT_EQ(pipe.finish(), "");
}

TEST(ProgressBar, ShowsTheLastStepOnceHoweverTheLoopEnds) {
  EXPECT_THAT(plain_lines(2, 0, advancing(2)), ElementsAre("run  1/2", "run  2/2"));
  EXPECT_THAT(plain_lines(100, 0, advancing(30)), ElementsAre("run  25/100", "run  30/100"));
  EXPECT_THAT(plain_lines(1, 0, advancing(2)), ElementsAre("run  1/1", "run  2/1"));
  EXPECT_THAT(plain_lines(0, 0, advancing(0)), ElementsAre());
  EXPECT_THAT(plain_lines(INT64_MAX, 0, advancing(1)), ElementsAre("run  1/9223372036854775807"));
}

TEST(ProgressBar, WritesAtPowersOfTwoWithNoTotal) {
  EXPECT_THAT(plain_lines({}, 0, advancing(6)),
              ElementsAre("run  1/?", "run  2/?", "run  4/?", "run  6/?"));
}

TEST(ProgressBar, StartsPartWay) {
  const auto loop = [](ProgressBar& bar) {
    for (const int loss : {3, 5, 7}) bar.advance(1, {{"loss", loss}});
  };
  EXPECT_THAT(plain_lines(8, 5, loop),
              ElementsAre("run  6/8  loss 3.0000", "run  8/8  loss 5.0000"));
  EXPECT_THAT(plain_lines(8, 8, advancing(0)), ElementsAre());
}

TEST(ProgressBar, WeighsEachMetricByTheItemsOfItsOwnSteps) {
  const auto loop = [](ProgressBar& bar) {
    bar.advance(3, {{"loss", leaf({1.0}) * 2}});
    bar.advance(1, {{"hits", tensor(true)}, {"loss", 6}});
    bar.advance(0, {{"loss", kNaN}});
  };
  EXPECT_THAT(plain_lines(100, 0, loop), ElementsAre("run  3/100  loss 3.0000  hits 1.0000"));
}

TEST(ProgressBar, TakesATensorsValueAtTheCallAndSumsItWidely) {
  const Tensor loss = full({1}, 60000, kFloat16), wide = ones({}, kFloat64);
  const auto loop = [&](ProgressBar& bar) {
    bar.advance(1, {{"loss", loss}, {"wide", wide}});
    wide.fill_(3);
    bar.advance(3, {{"loss", loss}, {"wide", wide}});
    loss.zero_();
  };
  EXPECT_THAT(plain_lines(100, 0, loop), ElementsAre("run  2/100  loss 60000.0000  wide 2.5000"));
  EXPECT_TRUE(holds(wide, {3}));
}

TEST(ProgressBar, ShowsMetricsThatHaveDiverged) {
  const auto loop = [](ProgressBar& bar) {
    bar.advance(1, {{"a", -kNaN}, {"b", tensor(-kInf)}, {"c", 1e30}});
  };
  EXPECT_THAT(plain_lines(1, 0, loop), ElementsAre("run  1/1  a nan  b -inf  c 1.0000e+30"));
}

TEST(ProgressBar, CountsTheStepsOfSeveralThreads) {
  const auto loop = [](ProgressBar& bar) {
    std::vector<std::jthread> threads;
    for (const int loss : {1, 2, 3, 4}) {
      threads.emplace_back([&bar, loss] {
        for (int i = 0; i < 50; ++i) bar.advance(1, {{"loss", tensor(loss)}});
      });
    }
  };
  EXPECT_EQ(plain_lines(200, 0, loop).back(), "run  200/200  loss 2.5000");
}

TEST(ProgressBar, RedrawsOneLineOnATerminal) {
  Screen terminal(100);
  {
    ProgressBar bar("run", 2, {.file = terminal.file()});
    let_a_redraw_fall_due();
    bar.advance(1, {{"loss", tensor(1.0)}});
    bar.advance(1, {{"loss", 2}});
  }
  EXPECT_THAT(
      terminal.finish(),
      MatchesRegex("\rrun \\[\\.{24}] 0/2\x1b\\[K"
                   "\rrun \\[#{12}\\.{12}] 1/2  loss 1.0000  [0-9.]+ items/s  [0-9:]+ left\x1b\\[K"
                   "\rrun \\[#{24}] 2/2  loss 1.5000  [0-9.]+ items/s  [0-9:]+\x1b\\[K\n"));
}

TEST(ProgressBar, DoesNotRedrawForEveryStep) {
  Screen terminal(40);
  const auto start = std::chrono::steady_clock::now();
  {
    ProgressBar bar("run", 50, {.file = terminal.file()});
    advancing(50)(bar);
  }
  const size_t tenths = (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(100);
  EXPECT_LE(drawings(terminal).size(), tenths + 2);
}

TEST(ProgressBar, StaysWithinTheTerminalsWidth) {
  for (const unsigned short columns : {1, 2, 10, 40, 80, 120}) {
    Screen terminal(columns);
    ProgressBar(std::string(40, 't') + "\n", 1, {.file = terminal.file()})
        .advance(1, {{"loss", 1}});
    const std::vector<std::string> lines = drawings(terminal);
    ASSERT_EQ(lines.size(), 2);
    // One of the bytes is the carriage return.
    EXPECT_THAT(lines, Each(AllOf(testing::SizeIs(testing::Le(columns)), Not(HasSubstr("\n")))));
    EXPECT_EQ(lines[1].find("1/1  loss 1.0000") != std::string::npos, columns >= 40) << lines[1];
  }
}

TEST(ProgressBar, CutsATitleBetweenCharacters) {
  Screen terminal(11);
  ProgressBar("学習中です", 1, {.file = terminal.file()}).close();
  EXPECT_EQ(drawings(terminal).front(), "\r学習  0/1");
}

TEST(ProgressBar, TreatsADumbTerminalAsAFile) {
  Screen terminal(80, "dumb");
  ProgressBar("run", 1, {.file = terminal.file()}).advance();
  EXPECT_THAT(terminal.finish(), MatchesRegex("run  1/1  [0-9.]+ items/s\n"));
}

TEST(ProgressBar, PrintsAMessageAboveTheBar) {
  Screen terminal(80);
  ProgressBar("run", {}, {.file = terminal.file()}).print("saved");
  EXPECT_THAT(terminal.finish(), StartsWith("\rrun  0/?\x1b[K\r\x1b[Ksaved\nrun  0/?"));
  EXPECT_THAT(plain_lines({}, 0, [](ProgressBar& bar) { bar.print("saved\n"); }),
              ElementsAre("saved"));
}

TEST(ProgressBar, RedrawsWhileTheStreamOfItsMetricIsBusy) {
  Screen terminal(100);
  {
    const Stream stream;
    const StreamGuard guard(stream);
    ProgressBar bar("run", 10, {.file = terminal.file()});
    std::promise<void> gate;
    stream.enqueue([opened = gate.get_future().share()] { opened.wait(); });
    let_a_redraw_fall_due();
    bar.advance(1, {{"loss", ones({}) * 2}});
    gate.set_value();
    bar.advance(1, {{"loss", ones({}) * 4}});
  }
  const std::vector<std::string> lines = drawings(terminal);
  EXPECT_THAT(lines.at(1), AllOf(HasSubstr("1/10"), Not(HasSubstr("loss"))));
  EXPECT_THAT(lines.back(), HasSubstr("2/10  loss 3.0000"));
}

TEST(ProgressBar, RefusesWhatItCannotShow) {
  EXPECT_ERROR(kValue, "std::nullopt means unknown", ProgressBar("run", -1));
  EXPECT_ERROR(kValue, "initial must not be negative", ProgressBar("run", 1, {.initial = -1}));
  EXPECT_ERROR(kValue, "the file is null", ProgressBar("run", 1, {.file = nullptr}));
  const auto loop = [](ProgressBar& bar) {
    EXPECT_ERROR(kValue, "items must not be negative", bar.advance(-1));
    EXPECT_ERROR(kShape, "\"loss\" must have one element, not the shape [2]",
                 bar.advance(1, {{"loss", ones({2})}}));
    EXPECT_ERROR(kValue, "undefined", bar.advance(1, {{"loss", Tensor()}}));
    EXPECT_ERROR(kDevice, "meta", bar.advance(1, {{"loss", ones({}, kMeta)}}));
  };
  EXPECT_THAT(plain_lines(1, 0, loop), ElementsAre());
}

TEST(ProgressBar, ShowsHoursUpToALimit) {
  Screen terminal(160);
  {
    ProgressBar bar("run", INT64_MAX, {.file = terminal.file()});
    let_a_redraw_fall_due();
    bar.advance();
  }
  // The limit is 1e15 seconds.
  EXPECT_THAT(drawings(terminal).at(1), testing::EndsWith("  277777777777:46:40 left"));
}

}  // namespace
}  // namespace keen::test
