#ifdef KEEN_FUZZES_MODELS
#include <keen/models.h>
#endif

#include <algorithm>

#include "tests/fuzz/gguf_bytes.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace keen::fuzz {
namespace {

using namespace std::string_literals;

/// The first byte chooses the options.
void run_csv(const std::string& bytes) {
  CsvOptions options;
  switch (bytes.empty() ? '0' : bytes[0]) {
    case '1': options = {.separator = ';', .decimal = ',', .header = true}; break;
    case '2': options = {.separator = ' ', .header = false, .missing = {"-"}}; break;
    case '3': options = {.first_line = 2, .skip_lines = {4}, .footer_rows = 1}; break;
    case '4': options = {.default_missing = false, .encoding = "windows-1252"}; break;
    case '5': options = {.decimal = '.', .encoding = "utf-16be"}; break;
    default: break;
  }
  const CsvTable table =
      load_csv(write_scratch("table.csv", bytes.substr(bytes.empty() ? 0 : 1)), options);
  attempt([&] { table.to_tensor(); });
  for (int64_t column = 0; column < std::min<int64_t>(table.num_columns(), 8); ++column) {
    if (std::ssize(table.strings(column)) != table.num_rows()) report("a column lacks rows");
    table.is_text(column);
    attempt([&] { table.index_of(table.names()[column]); });
    attempt([&] { table.column(column, column % 2 == 0 ? kFloat64 : kInt32); });
    attempt([&] { table.classes(column); });
    attempt([&] { table.classes(column, {.unknown = -1, .join_similar = true}); });
  }
}

Seeds csv_seeds() {
  return {"0a,b,c\n1,2.5,Oslo\n-3,1e4,\"Ber,\"\"gen\"\nNA,50%,oslo.\n",
          "0\xef\xbb\xbfsep=;\r\nTitle\r\n\r\nx;y\r\n1.234,5;$3\r\n(2,5);true\r\n",
          "0\xff\xfex\0\t\0y\0\n\0001\0\t\0002\0\n\0"s,
          "1x;y\n1,5;2\n3;−4\n",
          "21  2 -\n3 4  5\n",
          "3# note\nx|y\n1|2\nbad\n3|4\nTotal|6\n",
          "4name,price\ncaf\xe9,\x80 3\n"};
}

/// Each letter has a size of its own, so that a valid equation has valid operands.
void run_einsum(const std::string& equation) {
  std::vector<Shape> shapes(1);
  for (const char c : equation.substr(0, equation.find("->"))) {
    if (c == ',') {
      shapes.emplace_back();
    } else if (shapes.back().size() < 6 && c != ' ') {
      shapes.back().push_back(c == 'z' ? 0 : c >= 'a' && c <= 'j' ? 2 + c % 2 : 1);
    }
  }
  Tensors operands;
  for (const Shape& shape : shapes) operands.push_back(ones(shape).requires_grad_());
  const Tensor result = einsum(equation, operands);
  if (result.numel() > 0 && result.min().item<double>() != result.max().item<double>())
    report("sums of ones differ");
  result.sum().backward();
}

Seeds einsum_seeds() {
  return {"ij,jk->ik", "ii", "...ab, ...bc", "a,b,ab,Cz->bCa", "abc,cd,de,ef,fa->", "i...i->...i"};
}

#ifdef KEEN_FUZZES_MODELS
void run_tokenizer(const std::string& bytes) {
  using models::Tokenizer;
  const Tokenizer tokenizer = bytes.starts_with("GGUF")
                                  ? Tokenizer::from_pretrained(write_scratch("words.gguf", bytes))
                                  : Tokenizer::from_file(write_scratch("tokenizer.json", bytes));
  attempt([&] {
    const std::string tail = bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 64));
    const std::vector<int64_t> ids = tokenizer.encode("abc ab  a<end>é 123\n\xC3" + tail);
    tokenizer.decode(ids, {.skip_special_tokens = true});
    models::TextStream stream(tokenizer);
    for (const int64_t id : ids) stream.add(id);
    stream.add(tokenizer.size());
    stream.finish();
    tokenizer.encode_chat({{"user", tail}});
  });
}

Seeds tokenizer_seeds() {
  const std::string model = R"("model": {"type": "BPE", "ignore_merges": false,
    "merges": ["b c", ["a", "b"], "Ġ a"],
    "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "bc": 4, "ab": 5, "Ġa": 6, "Ã": 7, "©": 8}}})";
  using namespace gguf;
  return {R"({"added_tokens": [{"id": 9, "content": "<end>", "special": true}], "normalizer": null,
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, )" +
              model,
          R"json({"added_tokens": [{"id": 9, "content": "<|im_start|>", "special": true},
              {"id": 10, "content": "<|im_end|>", "special": true}],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
              {"type": "Digits", "individual_digits": true},
              {"type": "Split", "pattern": {"Regex": "\\p{L}+|\\s+(?!\\S)"}, "behavior": "Isolated", "invert": false},
              {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
            "post_processor": {"type": "TemplateProcessing",
              "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
              "special_tokens": {"s": {"ids": [9]}}}, )json" +
              model,
          padded(header(0, 8) + key("general.architecture", kString, text("gpt2")) +
                 key("tokenizer.ggml.model", kString, text("gpt2")) +
                 key("tokenizer.ggml.pre", kString, text("gpt-2")) +
                 key("tokenizer.ggml.tokens", kArray, texts({"a", "b", "ab", "<end>"})) +
                 key("tokenizer.ggml.token_type", kArray,
                     array(gguf::kInt32, 4, bytes_of(1, 1, 1, 3))) +
                 key("tokenizer.ggml.add_bos_token", gguf::kBool, "\1") +
                 key("tokenizer.ggml.bos_token_id", gguf::kInt32, bytes_of(3)) +
                 key("tokenizer.ggml.merges", kArray, texts({"a b"})))};
}
#endif

}  // namespace

void add_text_targets(Targets& targets) {
  targets.push_back({"csv", run_csv, csv_seeds});
  targets.push_back({"einsum", run_einsum, einsum_seeds});
#ifdef KEEN_FUZZES_MODELS
  targets.push_back({"tokenizer", run_tokenizer, tokenizer_seeds});
#endif
}

}  // namespace keen::fuzz
