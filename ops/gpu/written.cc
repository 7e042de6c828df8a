#include <keen/ops/gpu/written.h>

#include <fmt/format.h>

#include <map>
#include <mutex>

namespace keen::detail::gpu {
namespace {

struct Written {
  std::mutex mutex;
  std::map<std::string, Template> by_body;
};

Written& written() {
  static auto* const instance = new Written;
  return *instance;
}

}  // namespace

const char* numbered(char letter, size_t number) {
  constexpr size_t kLetters = 26;
  static const auto* const names = [] {
    auto* all = new std::array<std::string, kLetters * Kernel::kMostParameters>;
    for (size_t i = 0; i < all->size(); ++i)
      (*all)[i] = fmt::format("{:c}{}", static_cast<char>('a' + i % kLetters), i / kLetters);
    return all;
  }();
  return names->at(number * kLetters + (letter - 'a')).c_str();
}

const Template* written_template(const char* name, const char* helpers, const std::string& body) {
  const std::scoped_lock lock(written().mutex);
  const auto [entry, is_new] = written().by_body.try_emplace(body);
  if (is_new) entry->second = {name, helpers, entry->first.c_str()};
  return &entry->second;
}

bool has_been_written(const std::string& body) {
  const std::scoped_lock lock(written().mutex);
  return written().by_body.contains(body);
}

}  // namespace keen::detail::gpu
