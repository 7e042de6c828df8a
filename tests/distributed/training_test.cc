#include <keen/distributed/agreement.h>

#include <filesystem>

#include "tests/distributed/ranks.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using distributed::DataParallel;

struct Net : nn::Module {
  nn::Conv2d conv{1, 3, 3};
  nn::BatchNorm2d norm{3};
  nn::Linear fc{12, 4}, spare{2, 2};
  KEEN_MODULE(conv, norm, fc, spare)
  Tensor forward(const Tensor& x) const { return fc(norm(conv(x)).tanh().flatten(1)); }
};

struct Plan {
  /// 33 leaves one item for the last batch of 8, so that all ranks but one get none.
  int64_t items = 37;
  bool compiles = false;
  int64_t steps_to_accumulate = 1;
};

class Training : public Ranks {
 protected:
  Net new_net(uint64_t seed) const {
    manual_seed(seed);
    Net net;
    net.to(device_, kFloat64);
    return net;
  }

  /// The state after 20 steps. Only rank 0 starts with the seed 0.
  StateDict trained(const distributed::Group& group, const Plan& plan) const {
    Net net = new_net(group.rank());
    const DataParallel parallel(net, {group, /*bucket_bytes=*/64, /*sync_batch_norm=*/true});
    const Generator source(5);
    const Tensor images = randn({plan.items, 1, 4, 4}, source).to(kFloat64);
    const auto batches = data::from_tensors(images, randint(4, {plan.items}, source))
                             .shuffle()
                             .batch(8, {.share = group.share()})
                             .to(device_)
                             .repeat()
                             .take(20);
    optim::SGD optimizer(net.parameters(), {.lr = 0.1, .weight_decay = 0.01});
    const auto derive = [&](const Tensor& x, const Tensor& y) {
      const Tensor loss = group.mean(cross_entropy(net(x), y), y.size(0));
      loss.backward();
      return loss.detach();
    };
    const auto replay = compile(derive);
    int64_t count = 0;
    for (auto [x, y] : batches) {
      std::optional<distributed::NoSyncGuard> no_sync;
      if (++count % plan.steps_to_accumulate != 0) no_sync.emplace(parallel);
      plan.compiles ? replay(x, y) : derive(x, y);
      if (no_sync) continue;
      optimizer.step();
      optimizer.zero_grad();
    }
    return net.state_dict();
  }

  void expect_as_alone(const Plan& plan) const {
    const StateDict alone =
        trained(group_.split(rank_), {plan.items, false, plan.steps_to_accumulate});
    double apart = 0;
    for (const auto& [name, weight] : trained(group_, plan)) {
      apart = std::max(apart, (weight - alone[name]).abs().max().item<double>());
      EXPECT_TRUE(allclose(weight, alone[name], 0, 1e-10)) << name;
      EXPECT_TRUE(equal(weight, group_.broadcast(weight))) << name;
    }
    if (rank_ == 0) fmt::print("{} ranks are {:.1e} from one\n", size_, apart);
    EXPECT_FALSE(allclose(alone["conv.weight"], new_net(0).conv.weight, 0, 0.01));
  }
};

TEST_F(Training, GivesTheWeightsOfOneProcess) { expect_as_alone({}); }
TEST_F(Training, GivesThemWhereRanksHaveNoItems) { expect_as_alone({.items = 33}); }
TEST_F(Training, GivesThemWithAccumulation) { expect_as_alone({.steps_to_accumulate = 2}); }
TEST_F(Training, GivesThemCompiled) {
  expect_as_alone({.items = 33, .compiles = true});
  expect_as_alone({.compiles = true, .steps_to_accumulate = 2});
}

TEST_F(Training, AveragesAParameterThatOnlySomeRanksUse) {
  Net net = new_net(0);
  const DataParallel parallel(net, {.bucket_bytes = 1});
  (rank_ == 0 ? net.spare.bias.sum() : net.conv.bias.sum()).backward();
  const double share = 1 / static_cast<double>(size_);
  EXPECT_TRUE(holds(net.spare.bias.grad(), {share, share}));
  EXPECT_FALSE(net.fc.bias.grad().defined());
}

TEST_F(Training, KeepsOneOrderOfCallsThoughTheRanksTapesDiffer) {
  distributed::set_checking(true);
  Net first = new_net(0);
  Net second = new_net(0);
  const DataParallel a(first, {.bucket_bytes = 1, .sync_batch_norm = true});
  const DataParallel b(second, {.bucket_bytes = 1});
  // On rank 0, what is used first is whole last.
  Tensor loss = rank_ == 0 ? first.spare.bias.sum() : second.spare.bias.sum() * 0;
  loss = loss + first(randn({2, 1, 4, 4}, {kFloat64, device_})).sum();
  loss = loss + (rank_ == 0 ? second.spare.bias.sum() * 3 : first.spare.bias.sum() * 0);
  loss.backward();
  distributed::set_checking(false);
  const double share = 1 / static_cast<double>(size_);
  EXPECT_TRUE(holds(first.spare.bias.grad(), {share, share}, 1e-15));
  EXPECT_TRUE(holds(second.spare.bias.grad(), {3 * share, 3 * share}, 1e-15));
}

TEST_F(Training, RefusesToGoOnAfterHalfAPass) {
  if (size_ == 1) GTEST_SKIP() << "one rank is never out of step";
  nn::Linear layer(2, 2);
  const DataParallel parallel(layer);
  const Tensor hidden = (ones({1, 2}).requires_grad_() * 2).exp();
  const Tensor early = hidden * 2;
  hidden.register_hook([](const Tensor& gradient) { gradient.view({7}); });
  EXPECT_THROW(layer(early).sum().backward(), Error);
  EXPECT_FALSE(layer.bias.grad().defined());
  EXPECT_ERROR(kAutograd, "out of step", layer.bias.sum().backward());
}

TEST_F(Training, AveragesNothingUnderAGuardOrAfterItsEnd) {
  Net net = new_net(0);
  const auto step = compile([&](const Tensor& x) {
    net.zero_grad();
    net.spare(x).sum().backward();
    return net.spare.weight.grad()[0][0].clone();
  });
  const Tensor x = full({2}, rank_, {kFloat64, device_});
  const auto own = static_cast<double>(rank_);
  const auto expect_gradient = [&](double wanted) {
    for (int turn = 0; turn < 2; ++turn) EXPECT_TRUE(holds(step(x), {wanted}, 1e-14));
  };
  expect_gradient(own);
  {
    const DataParallel parallel(net);
    expect_gradient(static_cast<double>(size_ - 1) / 2);
    const distributed::NoSyncGuard no_sync(parallel);
    expect_gradient(own);
  }
  expect_gradient(own);
}

TEST_F(Training, SendsABucketWhileBackwardStillRuns) {
  if (size_ == 1) GTEST_SKIP() << "one rank sends nothing";
  nn::Sequential net{nn::Linear(2, 2), nn::Linear(2, 2)};
  const DataParallel parallel(net, {.bucket_bytes = 1});
  const Tensor x = ones({1, 2}).requires_grad_();
  const Tensor hidden = x * 2;
  const Tensor loss = net(hidden).sum();
  std::optional<Profile> profile(std::in_place);
  int64_t sent = 0;
  hidden.register_hook([&](const Tensor& /*gradient*/) {
    for (const ProfileRow& row : profile->by_op()) sent += row.name == "collective" ? row.calls : 0;
  });
  loss.backward();
  EXPECT_GE(sent, 2);
}

TEST_F(Training, TellsAllRanksThatTheirModulesDiffer) {
  if (size_ == 1) GTEST_SKIP() << "one rank differs from none";
  nn::Linear layer(2, rank_ == 1 ? 4 : 3);
  EXPECT_ERROR(kValue,
               "on rank 1: the module has weight as float32 [4, 2] on cpu, where that of rank 0 "
               "has weight as float32 [3, 2]",
               DataParallel{layer});
  nn::Linear other(2, 2, {.bias = rank_ != 0});
  EXPECT_ERROR(kValue, "rank 0 has nothing more", DataParallel{other});
}

TEST_F(Training, GivesEachRankItsOwnRandomNumbersAndTheSameFrozenWeights) {
  manual_seed(rank_);
  nn::Linear layer(32, 2);
  quantize(layer, Quantization::kQ8_0);
  manual_seed(0);
  const DataParallel parallel(layer);
  EXPECT_TRUE(equal(group_.broadcast(layer.weight), layer.weight));
  const Tensor drawn = rand({4});
  EXPECT_EQ(equal(group_.broadcast(drawn), drawn), rank_ == 0);
}

TEST_F(Training, SharesTheBatchesOfEveryKindOfPipeline) {
  const data::BatchOptions shared{.share = group_.share()};
  const auto items = data::from_tensors(arange(1, 12));
  const auto expect_parts = [&](const auto& pipeline) {
    std::vector<double> sums;
    for (auto [x] : pipeline.batch(5, shared)) {
      EXPECT_LE(x.size(0), (5 + size_ - 1) / size_);
      sums.push_back(group_.all_reduce(x.sum()).template item<double>());
    }
    EXPECT_THAT(sums, testing::ElementsAre(15, 40, 11));
  };
  expect_parts(items);
  expect_parts(items.map([](const Tensor& x) { return x + 0; }));
  expect_parts(items.filter([](const Tensor& /*x*/) { return true; }));
  EXPECT_ERROR(kValue, "no share 2 of 2", items.batch(4, {.share = {2, 2}}));
}

TEST_F(Training, WritesOneCheckpointAndFailsTogether) {
  const Folder own;
  const std::string shared = detail::text_of_first_rank(group_, own.path());
  int64_t step = rank_ + 7;
  const distributed::Checkpoint state(shared + "/run.safetensors", {{"step", step}});
  EXPECT_FALSE(state.resume());
  state.save();
  EXPECT_TRUE(state.resume());
  EXPECT_EQ(step, 7);
  const Tensor drawn = rand({4});
  EXPECT_EQ(equal(group_.broadcast(drawn), drawn), rank_ == 0);
  EXPECT_ERROR(kFile, "run.safetensors/x", distributed::Checkpoint(state.path() + "/x", {}).save());
  if (size_ == 1) return;
  EXPECT_ERROR(kFile, "is not the file that rank 0 sees",
               distributed::Checkpoint(own.path() + "/run.safetensors", {{"step", step}}).resume());
}

}  // namespace
}  // namespace keen::test
