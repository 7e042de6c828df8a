// On bools an op is no more than its truth table. So sixteen loops on bytes serve every op, where
// its own loop would widen each byte to eight.

#include <keen/ops/cpu/bool_loops.h>

#include <utility>

namespace keen::detail {
namespace {

/// Bit a + 2 * b of kTable is the result for a and b.
template <size_t kTable>
uint8_t look_up(uint8_t a, uint8_t b) {
  const auto entry = [](int place) -> uint8_t { return kTable >> place & 1; };
  const auto pick = [](uint8_t bit, uint8_t if_set, uint8_t if_clear) -> uint8_t {
    return if_clear ^ (bit & (if_set ^ if_clear));
  };
  return pick(b, pick(a, entry(3), entry(2)), pick(a, entry(1), entry(0)));
}

template <size_t kTable>
void loop(void* result, const void* const* operands, unsigned repeated, int64_t count) {
  // An op with one operand has a table that does not depend on the second.
  constexpr int kSecond = kTable >> 2 == (kTable & 3) ? 0 : 1;
  auto* out = static_cast<uint8_t*>(result);
  const auto* a = static_cast<const uint8_t*>(operands[0]);
  const auto* b = static_cast<const uint8_t*>(operands[kSecond]);
  if (repeated == 0) {
    for (int64_t i = 0; i < count; ++i) out[i] = look_up<kTable>(a[i], b[i]);
    return;
  }
  const bool a_repeats = (repeated & 1) != 0;
  const bool b_repeats = (repeated >> kSecond & 1) != 0;
  for (int64_t i = 0; i < count; ++i)
    out[i] = look_up<kTable>(a[a_repeats ? 0 : i], b[b_repeats ? 0 : i]);
}

template <size_t... kTable>
constexpr std::array<Loop, sizeof...(kTable)> all_loops(std::index_sequence<kTable...> /*tables*/) {
  return {&loop<kTable>...};
}

}  // namespace

Loop loop_for_bools(const ElementwiseOp& op) {
  static constexpr auto kLoops = all_loops(std::make_index_sequence<16>());
  static constexpr int64_t kFirst[] = {0, 1, 0, 1};
  static constexpr int64_t kSecond[] = {0, 0, 1, 1};
  const void* operands[] = {kFirst, kSecond};
  int64_t results[4];
  op.loops[static_cast<size_t>(kInt64)](results, operands, 0, 4);
  size_t table = 0;
  for (int place = 0; place < 4; ++place) table |= size_t{results[place] != 0} << place;
  return kLoops[table];
}

}  // namespace keen::detail
