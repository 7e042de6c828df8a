#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

std::vector<std::vector<int>> one_pass(const data::Pipeline<1>& pipeline) {
  std::vector<std::vector<int>> items;
  for (auto [item] : pipeline) items.push_back(item.to_vector<int>());
  EXPECT_EQ(std::ssize(items), pipeline.size());
  return items;
}

using Items = std::vector<std::vector<int>>;

TEST(Pipeline, BatchesInOrder) {
  const auto numbers = data::from_tensors(arange(5));
  EXPECT_EQ(one_pass(numbers), (Items{{0}, {1}, {2}, {3}, {4}}));
  EXPECT_EQ(one_pass(numbers.batch(2)), (Items{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(one_pass(numbers.batch(2, {.drop_last = true})), (Items{{0, 1}, {2, 3}}));
  EXPECT_EQ(one_pass(numbers.batch(INT64_MAX)), (Items{{0, 1, 2, 3, 4}}));
  EXPECT_EQ(one_pass(data::from_tensors(arange(0)).shuffle().batch(2)), Items());
}

TEST(Pipeline, ShufflesAnewInEachPassAndAsTheSeedSays) {
  const auto all = data::from_tensors(arange(50)).shuffle().batch(50);
  manual_seed(1);
  const Items first = one_pass(all);
  EXPECT_THAT(first[0], testing::UnorderedElementsAreArray(arange(50).to_vector<int>()));
  EXPECT_NE(one_pass(all), first);
  manual_seed(1);
  EXPECT_EQ(one_pass(all), first);
}

TEST(Pipeline, ShufflesWholeBatchesAfterBatching) {
  manual_seed(1);
  const auto batches = data::from_tensors(arange(41)).batch(2);
  const Items shuffled = one_pass(batches.shuffle());
  EXPECT_THAT(shuffled, testing::UnorderedElementsAreArray(one_pass(batches)));
  EXPECT_NE(shuffled, one_pass(batches));
}

TEST(Pipeline, KeepsSamplesWithTheirLabelsAndGivesCopies) {
  const Tensor samples = arange(20.0).view({10, 2});
  for (auto [x, y] : data::from_tensors(samples, arange(10)).shuffle().batch(4)) {
    EXPECT_TRUE(equal(x.select(1, 0), y * 2));
    x.zero_();
  }
  EXPECT_TRUE(equal(samples.flatten(), arange(20)));
  EXPECT_EQ((*data::from_tensors(samples).to(kMeta).begin())[0].device(), Device(kMeta));
}

TEST(Pipeline, RefusesBadArguments) {
  EXPECT_ERROR(kShape, "tensor 1 has 2 samples, but tensor 0 has 3",
               data::from_tensors(ones({3}), ones({2})));
  EXPECT_ERROR(kShape, "0-d", data::from_tensors(ones({})));
  EXPECT_ERROR(kValue, "positive size", data::from_tensors(ones({3})).batch(0));
}

class Mnist : public testing::Test {
 protected:
  Mnist() {
    for (const std::string part : {"train", "t10k"}) {
      folder.write(part + "-images-idx3-ubyte", images);
      folder.write(part + "-labels-idx1-ubyte.gz", idx_bytes(8, {2}, "\3\x09"));
    }
  }
  data::Mnist load() const { return data::load_mnist(folder.path()); }

  Folder folder;
  std::string images = idx_bytes(8, {2, 28, 28}, std::string(size_t{2} * 28 * 28, 'A'));
};

TEST_F(Mnist, LoadsImagesWithAChannel) {
  EXPECT_TRUE(matches(load().train.images, full({2, 1, 28, 28}, 'A', kUInt8)));
  EXPECT_TRUE(matches(load().test.labels, tensor({3, 9})));
}

TEST_F(Mnist, NamesAFileThatIsMissingOrWrong) {
  EXPECT_ERROR(kFile, "no such folder", data::load_mnist(folder.path() + "/none"));
  const std::string labels = "t10k-labels-idx1-ubyte.gz";
  std::filesystem::remove(folder.path() + "/" + labels);
  EXPECT_ERROR(kFile, "t10k-labels-idx1-ubyte: no such file", load());
  folder.write(labels, images);
  EXPECT_ERROR(kFile, labels + ": expected a uint8 label for each of the 2 images", load());
  folder.write(labels, idx_bytes(8, {1}, "\1"));
  EXPECT_ERROR(kFile, "but it holds uint8 [1]", load());
  folder.write(labels, idx_bytes(8, {2}, "\1\x0a"));
  EXPECT_ERROR(kFile, labels + ": label number 1 is 10", load());
  folder.write("train-images-idx3-ubyte", idx_bytes(8, {1, 1, 1}, "x"));
  EXPECT_ERROR(kFile, "train-images-idx3-ubyte: expected uint8 images of 28 by 28", load());
}

}  // namespace
}  // namespace keen::test
