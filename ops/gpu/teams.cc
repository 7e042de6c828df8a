#include <keen/ops/gpu/teams.h>

#include <keen/ops/gpu/lanes.h>
#include <keen/ops/gpu/prelude.h>

#include <algorithm>
#include <bit>

namespace keen::detail::gpu {
namespace {

constexpr char kTeams[] = R"(
#define CHUNK (WIDTH * ITEMS * LANES)
#define MEMBER (THREAD % WIDTH)
#define TEAM (BLOCK * (THREADS / WIDTH) + THREAD / WIDTH)
#define TEAMS (BLOCKS * (THREADS / WIDTH))
#define PLACE(k) (((k) * WIDTH + MEMBER) * LANES)
#define FOR_ITEMS(k, count) UNROLL for (int k = 0; k < ITEMS; ++k) if (PLACE(k) < (count))
#define FIND_STRETCH                                                \
  const Index row = TEAM / parts, part = TEAM - row * parts;        \
  const Index begin = part * part_length;                           \
  const Index end = row >= rows ? begin : length - begin < part_length ? length : begin + part_length

typedef struct { T plain, products; } Sums;
DEVICE T add(T a, T b) { return a + b; }
DEVICE Sums add_sums(Sums a, Sums b) {
  const Sums sums = {a.plain + b.plain, a.products + b.products};
  return sums;
}
#define TEAM_SUM(value) REDUCE(T, value, add, WIDTH)
#define TEAM_SUMS(sums) REDUCE(Sums, sums, add_sums, WIDTH)
)";

/// As many as fill 16 registers.
int64_t usual_values(const Rows& rows) { return rows.dtype == kFloat64 ? 8 : 16; }

}  // namespace

Teams::Teams(const Rows& rows, int64_t values, int widest, int narrowest)
    : rows_(rows),
      values_(values),
      width_(static_cast<int>(std::bit_ceil<uint64_t>(
          std::clamp<int64_t>(divide_up(rows.length, values), narrowest, most_threads(widest))))),
      blocks_(divide_up(rows.count, threads() / width_)),
      part_length_(rows.length) {}

std::optional<Teams> Teams::holding(const Rows& rows) {
  // Threads take more before blocks grow, since a multiprocessor needs several blocks to keep its
  // memory busy while one of them adds up.
  for (const Teams& teams :
       {Teams(rows, usual_values(rows), kThreads), Teams(rows, 2 * usual_values(rows), kWidest)}) {
    if (rows.length <= teams.chunk()) return teams;
  }
  return std::nullopt;
}

std::optional<Teams> Teams::revisiting(const Rows& rows) {
  // Such a thread may need 128 registers, of which a multiprocessor has enough for a quarter of its
  // threads.
  Teams teams(rows, usual_values(rows), kWidest);
  if (rows.length > teams.chunk()) return std::nullopt;
  teams.blocks_ = std::min(teams.blocks_, divide_up(resident_threads() / 4, teams.threads()));
  return teams;
}

Teams Teams::streaming(const Rows& rows, int widest) {
  Teams teams(rows, usual_values(rows), widest);
  const int64_t wanted =
      std::clamp<int64_t>(resident_threads() / (rows.count * teams.width_), 1, teams.width_);
  teams.part_length_ = divide_up(divide_up(rows.length, teams.chunk()), wanted) * teams.chunk();
  teams.parts_ = divide_up(rows.length, teams.part_length_);
  teams.blocks_ = divide_up(rows.count * teams.parts_, teams.threads() / teams.width_);
  return teams;
}

Teams Teams::warps(const Rows& rows) {
  constexpr int kWarp = 32;
  return {rows, rows.lanes, kWarp, kWarp};
}

Kernel& Teams::describe(Kernel& kernel) const {
  if (rows_.lanes == 1 || rows_.dtype == kFloat64) kernel.include(kNoSpills);
  return kernel.type("T", rows_.dtype)
      .constant("LANES", rows_.lanes)
      .constant("ITEMS", values_ / rows_.lanes)
      .constant("WIDTH", width_)
      .include(kLaneLoops)
      .include(kTeams)
      .size("rows", rows_.count)
      .size("length", rows_.length)
      .size("parts", parts_)
      .size("part_length", part_length_);
}

}  // namespace keen::detail::gpu
