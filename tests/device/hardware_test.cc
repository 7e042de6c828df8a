// Adding a driver. One that works is tutorials/18_new_device.cc.

#include "tests/expect.h"

namespace keen::test {
namespace {

class Unusable : public hardware::Driver {
 public:
  explicit Unusable(std::vector<hardware::Properties> cards = {}) : cards_(std::move(cards)) {}

  std::vector<hardware::Properties> find_cards() override {
    if (cards_.empty()) throw std::runtime_error("the fuse has blown");
    return cards_;
  }
  std::unique_ptr<hardware::Card> open(int /*index*/) override { return nullptr; }

 private:
  std::vector<hardware::Properties> cards_;
};

DeviceType add(const std::string& name, std::vector<hardware::Properties> cards = {}) {
  return hardware::add_driver(name, std::make_unique<Unusable>(std::move(cards)));
}

TEST(Hardware, RefusesABadNameOrLibrary) {
  for (const char* name : {"", "Big", "9lives", "_a", "a:b", "a b"})
    EXPECT_ERROR(kValue, "expected a lower-case letter", add(name));
  EXPECT_ERROR(kValue, "\"opencl\" is taken", add("opencl"));
  EXPECT_ERROR(kValue, "the driver is null", hardware::add_driver("none", nullptr));
  EXPECT_ERROR(kDevice, "cannot load", hardware::load_driver("libnowhere.so"));
  EXPECT_ERROR(kDevice, "has no driver", ones({1}, static_cast<DeviceType>(200)));
}

TEST(Hardware, AddsThreeDriversAndSaysWhyTheirCardsCannotBeUsed) {
  const DeviceType blown = add("blown");
  EXPECT_EQ(Device("blown:2"), Device(blown, 2));
  EXPECT_EQ(device_count(blown), 0);
  EXPECT_ERROR(kDevice, "blown:0 is not available: the fuse has blown", ones({1}, blown));

  const DeviceType small = add("small", {{.description = "one", .most_threads = 64},
                                         {.description = "two", .shared_bytes = 16 << 10},
                                         {.description = "three", .problem = "it is asleep"}});
  EXPECT_EQ(device_count(small), 0);
  EXPECT_THAT(describe_devices(),
              testing::HasSubstr("small:2: three, not available: it is asleep\n"));
  EXPECT_ERROR(kDevice, "at most 64 threads", ones({1}, "small"));
  EXPECT_ERROR(kDevice, "shares 16384 bytes", ones({1}, "small:1"));

  add("shut", {{.is_cpu = true}});
  EXPECT_ERROR(kDevice, "shut:0 is not available: its driver opened no card", ones({1}, "shut"));
  EXPECT_ERROR(kValue, "there is no room for \"fourth\"", add("fourth"));
  EXPECT_ERROR(kDevice, "opencl, blown, small, shut", Device("fourth"));
}

}  // namespace
}  // namespace keen::test
