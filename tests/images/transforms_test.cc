#include <keen/images.h>

#include <set>

#include "tests/expect.h"
#include "tests/folder.h"
#include "tests/interop/python.h"

namespace keen {
namespace {

using test::holds;
using test::matches;
using testing::ElementsAre;

Tensor noise(const Shape& shape) { return randint(256, shape, Generator(1), {.dtype = kUInt8}); }

/// One channel that counts from 1.
Tensor counting(int64_t height, int64_t width) {
  return arange(1, height * width + 1).to(kUInt8).view({1, height, width});
}

double distance(const Tensor& a, const Tensor& b) {
  return (a.cpu().to(kFloat64) - b.cpu().to(kFloat64)).abs().max().item<double>();
}

std::set<std::vector<int>> distinct_images(const Tensor& batch) {
  std::set<std::vector<int>> images;
  for (const Tensor& image : batch.unbind()) images.insert(image.to_vector<int>());
  return images;
}

Tensor repeated(int count, const std::function<Tensor()>& draw) {
  std::vector<Tensor> results(count);
  for (Tensor& result : results) result = draw();
  return stack(results);
}

TEST(Resize, AgreesWithPython) {
  KEEN_NEEDS_PYTHON();
  const test::Folder folder;
  ASSERT_TRUE(test::runs("../images/oracle.py", {"transforms", folder.path()}));
  const Tensor image = load_idx(folder.path() + "/input");
  for (const Size2 size : {Size2{32, 32}, {70, 41}, {17, 93}, {150, 200}, {3, 130}, {1, 1}}) {
    for (const char* mode : {"bilinear", "bicubic"}) {
      const std::string name = fmt::format("{}/{}-{}x{}", folder.path(), mode, size.h, size.w);
      EXPECT_TRUE(
          matches(vision::resize(image, size, {.interpolation = mode}), load_idx(name + ".uint8")))
          << name;
      EXPECT_TRUE(matches(vision::resize(vision::to_float(image), size, {.interpolation = mode}),
                          load_idx(name + ".float32"), 1e-6))
          << name;
    }
  }
}

TEST(Resize, Antialiases) {
  // The weights are 3/7, 3/7 and 1/7.
  const Tensor row = tensor({{{0, 70, 140, 210}}}, kUInt8);
  EXPECT_TRUE(holds(vision::resize(row, {1, 2}), {50, 160}));
  EXPECT_TRUE(holds(vision::resize(row.mT(), {2, 1}), {50, 160}));
  EXPECT_TRUE(holds(vision::resize(row.to(kUInt16), {1, 2}), {50, 160}));
}

TEST(Resize, RoundsBytesInEachDirectionWhateverTheLayout) {
  const Tensor batch = noise({2, 3, 131, 77});
  for (const Tensor& x : {batch, batch.mT(), batch.narrow(2, 5, 65).narrow(3, 9, 17),
                          batch.narrow(1, 0, 1).expand({2, 3, -1, -1})}) {
    for (const Size2 size : {Size2{40, 33}, {140, 90}, {5, 7}}) {
      const Tensor exact = interpolate(
          x.to(kFloat64), {.size = {size.h, size.w}, .mode = "bilinear", .antialias = true});
      const Tensor resized = vision::resize(x, size);
      EXPECT_EQ(resized.dtype(), kUInt8);
      EXPECT_LE(distance(resized, exact), 1.001);
    }
  }
  EXPECT_THAT(vision::resize(batch.narrow(0, 0, 0), {4, 5}).sizes(), ElementsAre(0, 3, 4, 5));
}

TEST(Resize, ScalesTheShorterSide) {
  EXPECT_THAT(vision::resize(noise({3, 30, 50}), 20).sizes(), ElementsAre(3, 20, 33));
  EXPECT_THAT(vision::resize(noise({2, 1, 50, 30}), 20).sizes(), ElementsAre(2, 1, 33, 20));
  EXPECT_THAT(vision::resize(noise({3, 30, 50}), 20, {.max_size = 25}).sizes(),
              ElementsAre(3, 15, 25));
}

TEST(Resize, KeepsTheLabelsOfAMask) {
  const Tensor mask = tensor({{{1, 2, 3, 16777217}}});
  EXPECT_TRUE(matches(vision::resize(mask, {1, 2}, {.interpolation = "nearest-exact"}),
                      tensor({{{2, 16777217}}})));
  EXPECT_TRUE(holds(vision::resize(mask, {1, 2}, {.interpolation = "nearest"}), {1, 3}));
  EXPECT_ERROR(kDtype, "resize: cannot blend int64 pixels", vision::resize(mask, {1, 2}));
}

TEST(CenterCrop, RoundsAndPadsAsTorchvision) {
  EXPECT_TRUE(holds(vision::center_crop(counting(4, 4), 2), {6, 7, 10, 11}));
  // Python rounds 0.5 to 0, and 1.5 to 2.
  EXPECT_TRUE(holds(vision::center_crop(counting(2, 5), {1, 2}), {3, 4}));
  EXPECT_TRUE(holds(vision::center_crop(counting(3, 1), {1, 4}), {0, 2, 0, 0}));
}

TEST(RandomCrop, ReachesEveryPlaceInThePaddedImage) {
  const std::set<std::vector<int>> all{{9, 1}, {1, 2}, {2, 9}, {9, 3}, {3, 4}, {4, 9}};
  const Tensor image = counting(2, 2);
  const Tensor batch = image.expand({200, 1, 2, 2});
  vision::RandomCropOptions options{.padding = {0, 1}, .fill = 9};
  manual_seed(0);
  EXPECT_EQ(distinct_images(repeated(200, [&] { return random_crop(image, {1, 2}, options); })),
            all);
  EXPECT_EQ(distinct_images(random_crop(batch, {1, 2}, options)).size(), 1);
  options.per_image = true;
  EXPECT_EQ(distinct_images(random_crop(batch, {1, 2}, options)), all);
}

TEST(RandomCrop, PadsInEachMode) {
  const Tensor row = counting(1, 3);
  EXPECT_TRUE(holds(vision::random_crop(row, {1, 5}, {.padding = {0, 1}, .padding_mode = "edge"}),
                    {1, 1, 2, 3, 3}));
  EXPECT_TRUE(
      holds(vision::random_crop(row, {1, 5}, {.padding = {0, 1}, .padding_mode = "reflect"}),
            {2, 1, 2, 3, 2}));
  manual_seed(0);
  const Tensor crops = vision::random_crop(row.expand({50, 1, 1, 3}), {1, 4},
                                           {.pad_if_needed = true, .per_image = true});
  EXPECT_THAT(distinct_images(crops),
              ElementsAre(ElementsAre(0, 1, 2, 3), ElementsAre(1, 2, 3, 0)));
}

TEST(RandomResizedCrop, DrawsTheAreaTheRatioAndThePlace) {
  // Each pixel holds its row and its column, so the corners of a result give its part.
  const Tensor places = stack(meshgrid({arange(100), arange(100)})).to(kUInt8);
  manual_seed(0);
  const Tensor crops = vision::random_resized_crop(
      places.expand({200, 2, 100, 100}), 100,
      {.scale = {0.1, 0.4}, .ratio = {1, 2}, .interpolation = "nearest-exact", .per_image = true});
  const Tensor first = crops.flatten(2).select(2, 0).to(kFloat64);
  const Tensor last = crops.flatten(2).select(2, -1).to(kFloat64);
  const Tensor height = (last - first + 1).select(1, 0);
  const Tensor width = (last - first + 1).select(1, 1);
  const auto expect_uniform = [](const Tensor& values, double least, double most) {
    const double range = most - least;
    EXPECT_NEAR(values.min().item<double>(), least, range / 16);
    EXPECT_NEAR(values.max().item<double>(), most, range / 16);
    // Four standard errors.
    EXPECT_NEAR(values.mean().item<double>(), least + range / 2, 4 * range / std::sqrt(12 * 200));
  };
  expect_uniform(height * width, 1000, 4000);
  expect_uniform((width / height).log2(), 0, 1);
  expect_uniform(first.select(1, 0) / (100 - height), 0, 1);
  expect_uniform(first.select(1, 1) / (100 - width), 0, 1);
}

TEST(RandomResizedCrop, FallsBackOnTheMiddle) {
  const vision::RandomResizedCropOptions squares{.scale = {0.9, 1}, .ratio = {1, 1}};
  EXPECT_TRUE(holds(random_resized_crop(counting(2, 10), 2, squares), {5, 6, 15, 16}));
  EXPECT_TRUE(holds(random_resized_crop(counting(10, 2), 2, squares), {9, 10, 11, 12}));
  // With a range of ratios, it takes the end that is nearer the image's.
  const vision::RandomResizedCropOptions whole{.scale = {1, 1}, .ratio = {0.5, 2}};
  const Tensor wide = counting(2, 20);
  const Tensor tall = counting(20, 2);
  EXPECT_TRUE(matches(random_resized_crop(wide, {2, 4}, whole), wide.narrow(-1, 8, 4)));
  EXPECT_TRUE(matches(random_resized_crop(tall, {4, 2}, whole), tall.narrow(-2, 8, 4)));
}

TEST(Flips, HappenAsOftenAsAsked) {
  const Tensor image = counting(2, 2);
  EXPECT_TRUE(holds(vision::horizontal_flip(image), {2, 1, 4, 3}));
  EXPECT_TRUE(holds(vision::vertical_flip(image), {3, 4, 1, 2}));
  EXPECT_TRUE(holds(vision::random_vertical_flip(image, {.p = 1}), {3, 4, 1, 2}));
  EXPECT_TRUE(holds(vision::random_vertical_flip(image, {.p = 0}), {1, 2, 3, 4}));
  manual_seed(0);
  for (const Tensor& results :
       {repeated(400, [&] { return vision::random_horizontal_flip(image, {.p = 0.25}); }),
        vision::random_horizontal_flip(image.expand({400, 1, 2, 2}),
                                       {.p = 0.25, .per_image = true})}) {
    // Four standard deviations.
    EXPECT_NEAR((results.flatten(1).select(1, 0) == 2).sum().item<double>(), 100, 35);
  }
}

TEST(Normalize, ScalesEachChannel) {
  const Tensor image = vision::to_float(tensor({{{0, 255}}, {{51, 102}}}, kUInt8));
  EXPECT_TRUE(matches(image, tensor({{{0.0, 1.0}}, {{0.2, 0.4}}})));
  EXPECT_TRUE(holds(vision::to_float(tensor({{{65535}}}).to(kUInt16), kFloat16), {1}));
  EXPECT_TRUE(holds(vision::normalize(image, {0.5, 0.2}, {0.25, 2}), {-2, 2, 0, 0.1}, 1e-7));
  EXPECT_TRUE(holds(vision::normalize(image.unsqueeze(0), {1}, {0.5}), {-2, 0, -1.6, -1.2}, 1e-7));
  EXPECT_EQ(vision::normalize(image.to(kBFloat16), {0}, {1}).dtype(), kBFloat16);
}

TEST(Transforms, PassGradientsOn) {
  const Tensor x = ones({1, 2, 4}).requires_grad_();
  vision::normalize(vision::resize(vision::center_crop(x, 2), 1), {0}, {0.5}).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0, 0.5, 0.5, 0, 0, 0.5, 0.5, 0}));
}

/// Every transform that needs no value on the host.
Tensor augmented(Tensor x) {
  x = vision::random_crop(x, 8, {.padding = 2, .per_image = true});
  x = vision::random_horizontal_flip(x, {.per_image = true});
  return vision::normalize(vision::to_float(vision::center_crop(x, 6)), {0.5, 0.4, 0.3}, {0.2});
}

TEST(Transforms, DrawAnewInEachReplay) {
  const Tensor batch = noise({4, 3, 8, 8});
  const Graph graph = trace([](Tensor x) { return augmented(x); }, {noise({2, 3, 8, 8})},
                            {.dynamic = {{.input = 0, .dim = 0, .name = "batch"}}});
  manual_seed(3);
  const Tensor replays = repeated(2, [&] { return graph.run({batch})[0]; });
  manual_seed(3);
  EXPECT_TRUE(matches(replays, repeated(2, [&] { return augmented(batch); })));
  EXPECT_GT(distance(replays[0], replays[1]), 0);

  const Graph halve = trace([](Tensor x) { return vision::resize(x, 4); }, {batch});
  EXPECT_LE(distance(halve.run({batch})[0], vision::resize(batch, 4)), 1);
}

TEST(Transforms, GiveTheSameOnAGpu) {
  const Device gpu = best_device();
  if (gpu.is_cpu()) GTEST_SKIP() << "there is no GPU";
  const Tensor batch = noise({4, 3, 8, 8});
  const auto expect_same = [&](double tolerance, const std::function<Tensor(Tensor)>& function) {
    manual_seed(3);
    const Tensor expected = function(batch);
    manual_seed(3);
    const Tensor result = function(batch.to(gpu));
    EXPECT_EQ(result.device(), gpu);
    EXPECT_EQ(result.dtype(), expected.dtype());
    EXPECT_LE(distance(result, expected), tolerance);
  };
  expect_same(1e-6, augmented);
  expect_same(1, [](Tensor x) { return vision::random_resized_crop(x, 5, {.per_image = true}); });
  const test::Folder folder;
  save_image(batch[0].to(gpu), folder.path() + "/a.png");
  EXPECT_TRUE(matches(load_image(folder.path() + "/a.png"), batch[0]));
}

TEST(Transforms, NameWhatIsWrong) {
  const Tensor image = noise({3, 4, 6});
  EXPECT_ERROR(kShape, "resize: expected [channels, height, width]", vision::resize(image[0], 2));
  EXPECT_ERROR(kShape, "resize: an image of shape [3, 0, 6] has no pixel",
               vision::resize(image.narrow(1, 0, 0), 2));
  EXPECT_ERROR(kValue, "center_crop: expected a positive size", vision::center_crop(image, 0));
  EXPECT_ERROR(kValue, "but got \"area\"", vision::resize(image, 2, {.interpolation = "area"}));
  EXPECT_ERROR(kValue, "max_size 1 is below", vision::resize(image, 2, {.max_size = 1}));
  EXPECT_ERROR(kShape, "random_crop: cannot crop [5, 5] from [3, 4, 6]",
               vision::random_crop(image, 5));
  EXPECT_ERROR(kValue, "is negative", vision::random_crop(image, 2, {.padding = -1}));
  EXPECT_ERROR(kValue, "but got {1, 0.5}",
               vision::random_resized_crop(image, 2, {.scale = {1, 0.5}}));
  EXPECT_ERROR(kValue, "a p from 0 to 1", vision::random_vertical_flip(image, {.p = 50}));
  EXPECT_ERROR(kDtype, "but got int64", vision::to_float(image.to(kInt64)));
  EXPECT_ERROR(kDtype, "call to_float() first", vision::normalize(image, {0}, {1}));
  EXPECT_ERROR(kShape, "got 2 values of the mean for the 3 channels",
               vision::normalize(image / 255, {0, 0}, {1}));
  EXPECT_ERROR(kValue, "a std is 0", vision::normalize(image / 255, {0}, {0}));
}

}  // namespace
}  // namespace keen
