#include <keen/ops/gpu/written.h>

#include <fmt/format.h>

#include <map>
#include <mutex>

namespace keen::detail::gpu {
namespace {

struct Written {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Template>> by_body;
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

std::shared_ptr<const Template> written_template(const char* name, const char* helpers,
                                                 const std::string& body) {
  const std::scoped_lock lock(written().mutex);
  auto& by_body = written().by_body;
  if (const auto found = by_body.find(body); found != by_body.end()) return found->second;
  if (by_body.size() >= kMostWritten)
    std::erase_if(by_body, [](const auto& entry) { return entry.second.use_count() == 1; });
  const auto& [text, source] = *by_body.emplace(body, std::make_shared<Template>()).first;
  *source = {name, helpers, text.c_str()};
  return source;
}

bool has_been_written(const std::string& body) {
  const std::scoped_lock lock(written().mutex);
  return written().by_body.contains(body);
}

}  // namespace keen::detail::gpu
