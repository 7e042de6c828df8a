#include <cstring>
#include <random>
#include <regex>

#include "tests/graph/graph_files.h"

namespace keen::test {
namespace {

TEST_F(GraphFiles, AreRefusedIfCutOrAltered) {
  const std::string bytes = saved(everything(), "a.keen");
  for (size_t size = 1; size < bytes.size(); size += 37)
    EXPECT_ERROR(kFile, "b.keen: the file is cut short", loaded("b.keen", bytes.substr(0, size)));
  for (size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 29) {
    std::string altered = bytes;
    altered[at] ^= 16;
    EXPECT_ERROR(kFile, at < 64 ? "b.keen" : "b.keen: the file is damaged: its checksum",
                 loaded("b.keen", altered));
  }
  EXPECT_ERROR(kFile, "too long", loaded("b.keen", bytes + "x"));
  EXPECT_ERROR(kFile, "empty", loaded("b.keen", ""));
  EXPECT_ERROR(kFile, "format version 2, but this Keen reads only up to 1",
               loaded("b.keen", std::string(bytes).replace(8, 1, "\2")));
  EXPECT_ERROR(kFile, "\"keen.conv9d\" is an unknown op",
               loaded("b.keen", with_checksum(replaced(bytes, "keen.conv2d", "keen.conv9d"))));

  const std::string text = saved(everything(), "a.mlir");
  for (size_t size = 1; size + 1 < text.size();
       size += text[size] == '\n' ? 1 : std::min<size_t>(23, text.find('\n', size) - size))
    EXPECT_ERROR(kFile, "b.mlir:", loaded("b.mlir", text.substr(0, size))) << size;
}

/// A step through most kinds of op.
Graph wide_step(const Tensor& x) {
  nn::Sequential net{nn::Conv2d(2, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::MaxPool2d(2),
                     nn::GroupNorm(2, 4), nn::AvgPool2d(1)};
  nn::GRU gru(4, 4);
  optim::AdamW optimizer(net.parameters());
  return trace(
      [&](const Tensor& images) {
        const Tensor rows = gru(pad(net(images), {0, 1}).flatten(2).transpose(1, 2)).output;
        const Tensor mixed =
            scaled_dot_product_attention(rows, rows, layer_norm(rows, {4}), {.dropout_p = 0.1});
        const Tensor loss = cat({mixed.cumsum(1).sort(1).values, mixed.softmax(2)})
                                .index_select(1, tensor({0, 2}))
                                .unfold(2, 2, 1)
                                .sum();
        loss.backward();
        optimizer.step();
        return loss;
      },
      {x});
}

TEST_F(GraphFiles, NeverCrashOnAnEditedNumberOrOperand) {
  const Tensor x = randn({2, 2, 4, 4});
  const std::string text =
      std::regex_replace(saved(wide_step(x), "a.mlir"), std::regex(" loc\\(.*"), "");
  // With dynamic sizes in all types, only the ops' own checks are left to notice.
  const size_t ops = text.rfind('\n', text.find("\"keen."));
  std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed): it must repeat
  std::vector<size_t> digits;
  for (size_t at = ops; at < std::min(text.size(), text.find("{-#")); ++at) {
    const std::string_view line =
        std::string_view(text).substr(0, at).substr(text.rfind('\n', at - 1));
    if (std::isdigit(text[at]) != 0 && line.find('(') != std::string::npos &&
        line.find(" : (") == std::string::npos)
      digits.push_back(at);
  }
  int loads = 0;
  const int64_t count = 3 * setting("KEEN_PROGRAMS", 200);
  for (int64_t i = 0; i < count; ++i) {
    std::string edited = text;
    const size_t at = digits[chance() % digits.size()];
    edited.replace(at, 1, std::array{"0", "1", "2", "3", "5", "-1", "40"}.at(chance() % 7));
    loads += survives("b.mlir", edited, {x}) ? 1 : 0;
  }
  EXPECT_GT(loads, count / 20);
  EXPECT_LT(loads, count - count / 20);
}

TEST_F(GraphFiles, NeverCrashOnAlteredBytesWithARightChecksum) {
  const Tensor x = randn({2, 2, 4, 4});
  std::mt19937 chance(2);  // NOLINT(bugprone-random-generator-seed): it must repeat
  int loads = 0;
  for (const std::string& bytes : {saved(wide_step(x), "a.keen"), saved(everything(), "a.keen")}) {
    uint64_t structure = 0;
    std::memcpy(&structure, &bytes[24], sizeof(structure));
    for (int64_t i = 0; i < 3 * setting("KEEN_PROGRAMS", 200); ++i) {
      std::string altered = bytes;
      // Mostly in the low byte of a number.
      char& byte =
          altered[structure + (chance() % (bytes.size() - structure) & (i % 4 == 0 ? ~0U : ~3U))];
      byte = static_cast<char>(byte + std::array{1, -1, 2, 4, -4, 8}.at(chance() % 6));
      loads += survives("b.keen", with_checksum(altered), {x}) ? 1 : 0;
    }
  }
  EXPECT_GT(loads, 0);
}

}  // namespace
}  // namespace keen::test
