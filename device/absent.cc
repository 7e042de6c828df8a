// What stands for the parts of a build that need headers which it did not have.

#include <keen/core/fail.h>
#include <keen/device/drivers.h>
#include <keen/device/nvtx.h>

namespace keen::detail {
namespace {

class Absent final : public hardware::Driver {
 public:
  explicit Absent(const char* what) : what_(what) {}

  std::vector<hardware::Properties> find_cards() override {
    fail(ErrorKind::kDevice, "Device",
         "this Keen was built without {}, whose headers were not found", what_);
  }
  std::unique_ptr<hardware::Card> open(int /*index*/) override { return nullptr; }

 private:
  const char* what_;
};

}  // namespace

#ifndef KEEN_BUILDS_CUDA
std::unique_ptr<hardware::Driver> cuda_driver() { return std::make_unique<Absent>("CUDA"); }
void begin_nvtx_range(const char* /*name*/) {}
void end_nvtx_range() {}
#endif

#ifndef KEEN_BUILDS_OPENCL
std::unique_ptr<hardware::Driver> opencl_driver() { return std::make_unique<Absent>("OpenCL"); }
#endif

}  // namespace keen::detail
