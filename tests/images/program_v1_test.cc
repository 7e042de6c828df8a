// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/images.h>
#include <keen/keen.h>

#include <filesystem>

using namespace keen;

namespace {

TEST(ImageProgram, SavesAndLoadsAFolder) {
  std::string root = testing::TempDir() + "keen-XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  for (const char* kind : {"/cat", "/dog"}) std::filesystem::create_directory(root + kind);
  const Tensor pixels = arange(48).view({3, 4, 4}).to(kUInt8);
  save_image(pixels, root + "/cat/a.png", {.compression_level = 9});
  save_image(ones({8, 6}), root + "/dog/b.jpg", {.quality = 100});
  EXPECT_TRUE(load_image(root + "/cat/a.png").equal(pixels));

  const data::ImageFolder folder(root, {.load = {.mode = ImageMode::kGray, .max_pixels = 100}});
  EXPECT_EQ(folder.classes(), (std::vector<std::string>{"cat", "dog"}));
  EXPECT_EQ(data::from_dataset(folder).size(), 2);
  const auto [image, label] = folder.get(1);
  EXPECT_TRUE(image.equal(full({1, 8, 6}, 255, kUInt8)));
  EXPECT_EQ(label.item<int64_t>(), folder.label(1));
  EXPECT_TRUE(folder.path(1).ends_with("b.jpg") && folder.skipped().empty());
  std::filesystem::remove_all(root);
}

TEST(ImageProgram, Transforms) {
  const Tensor x = tensor({{{0, 51}, {102, 255}}}, kUInt8);
  EXPECT_TRUE(vision::horizontal_flip(x).equal(x.flip({2})));
  EXPECT_TRUE(vision::random_vertical_flip(x, {.p = 1}).equal(vision::vertical_flip(x)));
  EXPECT_TRUE(vision::random_horizontal_flip(x, {.p = 0, .per_image = true}).equal(x));
  const Tensor large = vision::resize(x, 4, {.interpolation = "nearest"});
  EXPECT_TRUE(vision::center_crop(large, 2).equal(x));
  EXPECT_EQ(vision::resize(x, {3, 5}).size(2), 5);
  EXPECT_EQ(vision::random_crop(x, 4, {.padding = 1, .fill = 1}).sum().item<int64_t>(), 420);
  EXPECT_EQ(vision::random_resized_crop(large, 3, {.scale = {0.5, 1.0}}).numel(), 9);
  EXPECT_TRUE(allclose(vision::normalize(vision::to_float(x), {0.5}, {0.5}),
                       tensor({{{-1.0, -0.6}, {-0.2, 1.0}}})));
}

}  // namespace
