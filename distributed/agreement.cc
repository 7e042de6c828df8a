#include <keen/distributed/agreement.h>

#include <keen/core/fail.h>
#include <keen/keen.h>

namespace keen::detail {
namespace {

std::string text_of(const distributed::Group& group, int64_t root, const std::string& own) {
  std::vector<uint8_t> bytes(own.begin(), own.end());
  bytes.resize(group.broadcast(tensor(std::ssize(own)), root).item<int64_t>());
  bytes = group.broadcast(tensor(bytes), root).to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::string text_of_first_rank(const distributed::Group& group, const std::string& own) {
  return text_of(group, 0, own);
}

void on_all_ranks(const char* op, const distributed::Group& group,
                  const std::function<void()>& function) {
  if (group.size() == 1) return function();
  // The kind of the error, and then its cause.
  std::string failure;
  try {
    function();
  } catch (const Error& error) {
    failure = static_cast<char>(error.kind()) + error.cause();
  } catch (const std::exception& error) {
    failure = static_cast<char>(ErrorKind::kValue) + std::string(error.what());
  }
  const auto first = group
                         .all_reduce(tensor(failure.empty() ? group.size() : group.rank()),
                                     distributed::ReduceOp::kMin)
                         .item<int64_t>();
  if (first == group.size()) return;
  failure = text_of(group, first, failure);
  fail(static_cast<ErrorKind>(failure[0]), op, "on rank {}: {}", first, failure.substr(1));
}

void spread_generator(const distributed::Group& group) {
  // That leaves each rank 2^48 numbers before it meets the next one's.
  constexpr int kOwnBits = 46;
  const int64_t rank = group.rank();
  if (rank == 0) return;
  std::vector<int64_t> state = default_generator().get_state().to_vector<int64_t>();
  state[1] = rank << kOwnBits | (state[1] & ((int64_t{1} << kOwnBits) - 1));
  default_generator().set_state(tensor(state));
}

}  // namespace keen::detail
