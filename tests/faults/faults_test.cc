// Each allocation and each write fails in its turn.

#include "tests/faults/injection.h"
#include "tests/graph/anywhere.h"
#include "tests/io/files.h"

namespace keen::test {
namespace {

struct Net : nn::Module {
  nn::Conv2d conv{1, 4, 3};
  nn::BatchNorm2d norm{4};
  nn::Linear fc{16, 3};
  KEEN_MODULE(conv, norm, fc)

  Tensor forward(const Tensor& x) { return fc(max_pool2d(relu(norm(conv(x))), 2).flatten(1)); }
};

StateDict copy_of(const StateDict& state) {
  StateDict copy;
  for (const auto& [name, tensor] : state) copy[name] = tensor.detach().clone();
  for (const auto& [key, value] : state.metadata()) copy.set_metadata(key, value);
  return copy;
}

/// Each one starts the same.
struct Training {
  Tensor x = (manual_seed(0), randn({4, 1, 7, 7}));
  Tensor y = randint(3, {4});
  Net net;
  optim::AdamW optimizer{net.parameters()};
  StateDict first_weights = copy_of(net.state_dict());
  StateDict first_moments = copy_of(optimizer.state_dict());

  Tensor step(const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(images), labels);
    loss.backward();
    optimizer.step();
    return loss;
  }

  /// A step that failed may have changed some of them.
  void rewind() {
    net.load_state_dict(first_weights);
    optimizer.load_state_dict(first_moments);
  }
};

constexpr Fault kOneAllocation{Resource::kMemory, false};
constexpr Fault kAllAllocations{Resource::kMemory, true};
constexpr Fault kOneWrite{Resource::kDisk, false};
constexpr Fault kAllWrites{Resource::kDisk, true};

using Failing = std::function<bool(const std::function<void()>&)>;

/// Calls `trial` until the fault is out of its reach. It does its work through the function that it
/// is given, which says whether that threw, and then checks what is left.
void for_each_failure(Fault fault, const std::function<void(const Failing&)>& trial,
                      int64_t step = 1) {
  int64_t errors = 0;
  const auto sweep = [&] {
    bool was_reached = true;
    for (int64_t number = 0; was_reached && !testing::Test::HasFailure(); number += step) {
      SCOPED_TRACE(fmt::format("call {} fails{}", number, fault.lasts ? ", and all after it" : ""));
      trial([&](const std::function<void()>& work) {
        // So that tensors need the system's memory.
        empty_cache();
        const Outcome outcome = with_fault(fault, number, work);
        was_reached = outcome.was_reached;
        EXPECT_TRUE(outcome.was_reached || !outcome.threw);
        errors += outcome.threw ? 1 : 0;
        return outcome.threw;
      });
    }
    return holdings();
  };
  // What is made once and kept stops growing, and a leak does not.
  Holdings before = sweep();
  Holdings after = sweep();
  for (int i = 0; i < 4 && after.blocks > before.blocks; ++i)
    before = std::exchange(after, sweep());
  EXPECT_GT(errors, 0);
  EXPECT_LE(after.blocks, before.blocks);
  EXPECT_LE(after.tensor_bytes, before.tensor_bytes);
  EXPECT_EQ(after.descriptors, before.descriptors);
}

StateDict weights_after(int steps) {
  Training training;
  for (int i = 0; i < steps; ++i) training.step(training.x, training.y);
  return training.net.state_dict();
}

TEST(FailedAllocation, InATrainingStepLetsTrainingGoOn) {
  const StateDict expected = weights_after(1);
  for (const Fault fault : {kOneAllocation, kAllAllocations}) {
    for_each_failure(fault, [&](const Failing& failing) {
      Training t;
      if (failing([&] { t.step(t.x, t.y); })) {
        t.rewind();
        t.step(t.x, t.y);
      }
      EXPECT_TRUE(same_state(t.net.state_dict(), expected));
    });
  }
}

// It makes thousands. ./run check-all failures tries every one.
TEST(FailedAllocation, InACompileLetsItBeCalledAgain) {
  constexpr int kSteps = 4;
  const StateDict expected = weights_after(kSteps);
  for (const Fault fault : {kOneAllocation, kAllAllocations}) {
    for_each_failure(
        fault,
        [&](const Failing& failing) {
          Training t;
          const auto step = compile([&](const Tensor& x, const Tensor& y) { return t.step(x, y); });
          const auto train = [&] {
            for (int i = 0; i < kSteps; ++i) step(t.x, t.y);
          };
          if (failing(train)) {
            t.rewind();
            train();
          }
          EXPECT_TRUE(same_state(t.net.state_dict(), expected));
        },
        setting("KEEN_FAULT_STEP", 7));
  }
}

class FailedSave : public FilesTest {
 protected:
  /// `write(v)` saves something that `read()` then gives v for.
  void expect_old_or_new(const std::function<void(double)>& write,
                         const std::function<double()>& read) {
    for (const Fault fault : faults_) {
      for_each_failure(fault, [&](const Failing& failing) {
        write(1);
        const std::vector<std::string> files = listing();
        const bool threw = failing([&] { write(2); });
        EXPECT_EQ(read(), threw ? 1 : 2);
        if (threw) {
          EXPECT_EQ(listing(), files);
        }
      });
    }
  }

  std::vector<Fault> faults_{kOneWrite, kAllWrites, kOneAllocation, kAllAllocations};
};

class FailedSaveOfTensors : public FailedSave, public testing::WithParamInterface<const char*> {};

TEST_P(FailedSaveOfTensors, KeepsTheOldFileWhole) {
  const std::string path = at(GetParam());
  SaveOptions options{.compress = path.ends_with(".npz")};
  if (path.ends_with(".json")) options.max_shard_bytes = 16;
  expect_old_or_new(
      [&](double value) {
        StateDict state;
        state["a"] = full({4}, value);
        state["b"] = full({2, 3}, value).t();
        save(state, path, options);
      },
      [&] {
        const StateDict state = load(path);
        return (state["a"].mean() + state["b"].mean()).item<double>() / 2;
      });
}

INSTANTIATE_TEST_SUITE_P(Each, FailedSaveOfTensors,
                         testing::Values("x.safetensors", "x.npz", "x.safetensors.index.json"));

class FailedSaveOfAGraph : public FailedSave, public testing::WithParamInterface<const char*> {};

TEST_P(FailedSaveOfAGraph, KeepsTheOldFileWhole) {
  const std::string path = at(GetParam());
  if (path.ends_with(".onnx")) {
    if (!KEEN_HAS_ONNX) GTEST_SKIP() << "this build has no keen::onnx";
    // Protocol Buffers does not survive a failure of its own allocations.
    faults_ = {kOneWrite, kAllWrites};
  }
  const auto times = [](double value) {
    const Tensor weight = full({2}, value);
    return trace([&](const Tensor& x) { return (x * weight).mean(); }, {ones({2})});
  };
  const std::array graphs{times(1), times(2)};
  expect_old_or_new([&](double value) { graphs[value == 1 ? 0 : 1].save(path); },
                    [&] { return Graph::load(path).run({ones({2})})[0].item<double>(); });
}

INSTANTIATE_TEST_SUITE_P(Each, FailedSaveOfAGraph, testing::Values("x.keen", "x.mlir", "x.onnx"));

TEST_F(FailedSave, OfACheckpointKeepsTheOldOneWhole) {
  nn::Linear layer(2, 2);
  optim::SGD optimizer(layer.parameters(), {.lr = 0.1, .momentum = 0.9});
  double epoch = 0;
  Checkpoint state(at("run.safetensors"), {{"net", layer}, {"opt", optimizer}, {"epoch", epoch}});
  expect_old_or_new(
      [&](double value) {
        epoch = value;
        state.save();
      },
      [&] { return state.resume() ? epoch : 0; });
}

}  // namespace
}  // namespace keen::test
