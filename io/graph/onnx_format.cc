#include <keen/io/graph/onnx_format.h>

#include <dlfcn.h>
#include <keen/core/place.h>

#include <atomic>
#include <filesystem>

namespace keen::detail {
namespace {

constinit std::atomic<const OnnxFormat*> installed = nullptr;

}  // namespace

bool install_onnx_format(const OnnxFormat& format) {
  installed = &format;
  return true;
}

const OnnxFormat& onnx_format(const FileName& file) {
  if (const OnnxFormat* format = installed) return *format;
  // The shared library would bring a second Keen with it.
  if (is_linked_statically()) file.fail("for ONNX, a static program must link keen::onnx_static");
  Dl_info own{};
  dladdr(&installed, &own);
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("libkeen_onnx.so");
  if (dlopen(path.c_str(), RTLD_NOW) == nullptr || installed == nullptr) {
    const char* cause =
        dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
    file.fail("ONNX needs the library keen::onnx: {}", cause != nullptr ? cause : path.c_str());
  }
  return *installed;
}

}  // namespace keen::detail
