#include "tools/keen/launch.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace keen::tool {

void launch(const std::string& name, const std::vector<char*>& arguments) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  std::string script = prefix / "share/keen/tools/launch" / (name + ".sh");
  std::vector<char*> all = {script.data()};
  all.insert(all.end(), arguments.begin(), arguments.end());
  all.push_back(nullptr);
  execv(script.c_str(), all.data());
  throw std::system_error(errno, std::generic_category(), "cannot start " + script);
}

}  // namespace keen::tool
