// Learns one column of a CSV file from the others. Run it with
//
//   ./run script tutorials/04_csv_table.cc FILE.csv COLUMN
//
// A column of words, or of a few different numbers, is classified. Any other is predicted as a
// number. A fifth of the rows is held out, to measure the network on rows that it has not seen.

#include <keen/keen.h>

#include <algorithm>

using namespace keen;

constexpr int64_t kMostNumberedClasses = 10;
constexpr int64_t kMostCategories = 100;
constexpr int kSteps = 600;
constexpr int64_t kBatchSize = 128;

// An empty cell gets the class -1, and "Oslo" and "oslo" are one class.
const ClassesOptions kLenient = {.unknown = -1, .join_similar = true};

struct Net : nn::Module {
  Net(int64_t inputs, int64_t outputs) : fc1(inputs, 64), fc2(64, outputs) {}

  nn::Linear fc1, fc2;
  KEEN_MODULE(fc1, fc2)

  Tensor forward(Tensor x) { return fc2(relu(fc1(x))); }
};

// A network learns best from numbers of about the size of 1. So each column gets the mean 0 and the
// deviation 1, as measured on the training rows alone: the test rows must teach nothing. A gap is
// NaN, and becomes 0, which is now the mean.
Tensor standardized(const Tensor& x, const Tensor& train_rows) {
  Tensor seen = x.index_select(0, train_rows);
  Tensor mean = nanmean(seen, {0});
  Tensor deviation = sqrt(nanmean(square(seen - mean), {0}));
  return nan_to_num((x - mean) / deviation, 0, 0, 0).to(kFloat32);
}

// One row of numbers for each row of the table, from every column but the target.
Tensor features_of(const CsvTable& table, int64_t target, const Tensor& train_rows) {
  std::vector<Tensor> features;
  for (int64_t column = 0; column < table.num_columns(); ++column) {
    if (column == target) continue;
    if (!table.is_text(column)) {
      features.push_back(standardized(table.columns({column}, kFloat64), train_rows));
      continue;
    }
    // Words become one input for each label, and one more for a gap.
    auto [indices, labels] = table.classes(column, kLenient);
    if (std::ssize(labels) <= std::min(kMostCategories, table.num_rows() / 2)) {
      features.push_back(one_hot(indices + 1, std::ssize(labels) + 1).to(kFloat32));
    } else {
      fmt::print("leaving out \"{}\": it has {} different texts\n", table.names()[column],
                 labels.size());
    }
  }
  if (features.empty()) throw std::runtime_error("the file has no other column to learn from");
  return cat(features, 1);
}

void learn(const std::string& path, const std::string& target) {
  // The separator, the encoding, the decimal mark and the header are found from the file. Where
  // that leaves a doubt, the error names an option to add here, such as {.decimal = ','}.
  CsvTable table = load_csv(path);
  auto [classes, labels] = table.classes(target, kLenient);
  const bool classifies = table.is_text(target) || std::ssize(labels) <= kMostNumberedClasses;

  // A row with no target is of no use. The others are shuffled, since files are often sorted.
  manual_seed(0);
  Tensor rows = (classes >= 0).nonzero().flatten();
  rows = rows.index_select(0, randperm(rows.numel()));
  const int64_t held_out = rows.numel() / 5;
  if (held_out < 2) throw std::runtime_error("the file needs at least 10 rows that have a target");
  Tensor test_rows = rows.slice(0, 0, held_out);
  Tensor train_rows = rows.slice(0, held_out);

  Tensor x = features_of(table, table.index_of(target), train_rows);
  Tensor y = classifies ? classes : standardized(table.columns({target}, kFloat64), train_rows);
  fmt::print("{} rows to train on, {} to test on, {} inputs, {}\n", train_rows.numel(), held_out,
             x.size(1),
             classifies ? fmt::format("{} classes", labels.size()) : "a number to predict");

  Net net(x.size(1), classifies ? std::ssize(labels) : 1);
  optim::AdamW optimizer(net.parameters(), {.lr = 0.01});
  for (int step = 0; step < kSteps; ++step) {
    Tensor batch = train_rows.index_select(0, randint(train_rows.numel(), {kBatchSize}));
    Tensor output = net(x.index_select(0, batch));
    Tensor wanted = y.index_select(0, batch);
    Tensor loss = classifies ? cross_entropy(output, wanted) : mse_loss(output, wanted);

    optimizer.set_lr(0.01 * (kSteps - step) / kSteps);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    if (step % 100 == 0) fmt::print("step {:3}  loss {:.4f}\n", step, loss.item<double>());
  }

  NoGradGuard no_grad;
  Tensor output = net(x.index_select(0, test_rows));
  Tensor wanted = y.index_select(0, test_rows);
  if (classifies) {
    Tensor is_right = output.argmax(1) == wanted;
    fmt::print("test accuracy: {:.4f}\n", is_right.mean(kFloat32).item<double>());
  } else {
    // 1 is perfect, and 0 is as good as always answering the mean.
    Tensor explained = 1 - mse_loss(output, wanted) / wanted.var(/*unbiased=*/false);
    fmt::print("test R squared: {:.4f}\n", explained.item<double>());
  }
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: csv_table FILE.csv COLUMN");
  learn(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
