// Trains a small convolutional network to tell ten kinds of clothing apart. Run it with
//
//   ./run train
//
// The data is Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research:
// 60,000 grey images of 28 by 28 pixels to learn from, and 10,000 to be tested on.

#include <keen/distributed.h>
#include <keen/keen.h>

#include <CLI/CLI.hpp>
#include <filesystem>

using namespace keen;

// A model is a struct of layers. KEEN_MODULE names them, so that parameters() can find their
// weights.
struct Net : nn::Module {
  nn::Conv2d conv1{1, 32, 3, {.padding = 1}}, conv2{32, 64, 3, {.padding = 1}};
  nn::Linear fc1{3136, 128}, fc2{128, 10};
  KEEN_MODULE(conv1, conv2, fc1, fc2)

  // From images [batch, 1, 28, 28] to a score for each class, [batch, 10].
  Tensor forward(Tensor x) {
    x = max_pool2d(relu(conv1(x)), 2);  // [batch, 32, 14, 14]
    x = max_pool2d(relu(conv2(x)), 2);  // [batch, 64, 7, 7]
    return fc2(relu(fc1(x.flatten(1))));
  }
};

struct Settings {
  int epochs = 3;
  int batch_size = 128;
  double lr = 3e-3;
  int64_t seed = 0;
  int limit = INT32_MAX;
  // The processes that train together, as 17_data_parallel.cc explains. Usually there is one.
  distributed::Group ranks = distributed::world();
  bool reports = ranks.rank() == 0;
  int threads = get_num_threads();
  std::string device = to_string(ranks.device());
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoint;
  bool resume = false;
  int save_every = 200;
  std::string logdir;
  bool compile = false;
  std::string export_to;
  Dtype precision = kFloat32;
};

// Pixels are bytes, and a network learns best from numbers with a mean of 0 and a deviation of 1.
// The two constants are the mean and the deviation of the training images.
static Tensor normalise(const Tensor& images) { return (images / 255 - 0.2860) / 0.3530; }

// Returns 0, or the exit status for the signal that stopped it.
static int train(Net& net, const data::LabelledImages& examples, const Settings& settings) {
  const distributed::DataParallel parallel(net);

  // Each pass over this pipeline shuffles anew.
  const auto batches = data::from_tensors(examples.images, examples.labels)
                           .shuffle()
                           .batch(settings.batch_size, {.share = settings.ranks.share()})
                           .to(settings.device);

  // The learning rate rises to its peak and then falls to almost nothing.
  optim::AdamW optimizer(net.parameters());
  optim::OneCycleLR schedule(
      optimizer, {.max_lr = settings.lr, .total_steps = settings.epochs * batches.size()});

  // In float16, small gradients would vanish unless the loss were scaled up. Else it does nothing.
  const bool scales = settings.precision == kFloat16;
  optim::GradScaler scaler({.enabled = scales});

  const auto learn = [&](const Tensor& images, const Tensor& labels) {
    // The layers compute in this precision, and the weights stay float32.
    const Autocast mixed(settings.precision);
    optimizer.zero_grad();
    const Tensor loss =
        settings.ranks.mean(cross_entropy(net(normalise(images)), labels), labels.size(0));
    scaler.scale(loss).backward();  // Works out how each weight affects the loss,
    scaler.step(optimizer);         // and moves each to lower it.
    scaler.update();
    return loss;
  };
  const auto replay = compile(learn);  // It does the same with less overhead.

  const InterruptGuard interrupt;  // Ctrl-C now lets the step finish.

  // With all this, a stopped run goes on as if it never had been.
  std::optional<distributed::Checkpoint> state;
  if (!settings.checkpoint.empty()) {
    state = distributed::Checkpoint(
        settings.checkpoint,
        {{"net", net}, {"optimizer", optimizer}, {"schedule", schedule}, {"data", batches}});
    if (scales) state->add({"scaler", scaler});
    if (!settings.resume || !state->resume())
      state->save();  // A path that cannot be written should fail now, and not after an hour.
    else if (settings.reports)
      fmt::print("going on after step {}\n", schedule.last_epoch());
  }
  std::optional<SummaryWriter> log;
  if (!settings.logdir.empty() && settings.reports)
    log.emplace(settings.logdir, SummaryWriterOptions{.purge_step = schedule.last_epoch() + 1});

  std::vector<int64_t> steps;
  std::vector<Tensor> losses;
  while (batches.pass() < settings.epochs) {
    ProgressBar progress(
        fmt::format("epoch {}/{}", batches.pass() + 1, settings.epochs), batches.size(),
        {.unit = "images", .initial = batches.position(), .quiet = !settings.reports});
    for (auto [images, labels] : batches) {
      const Tensor loss = settings.compile ? replay(images, labels) : learn(images, labels);
      schedule.step();
      progress.advance(images.size(0) * settings.ranks.size(), {{"loss", loss}});

      const int64_t step = schedule.last_epoch();
      steps.push_back(step);
      losses.push_back(loss.detach());
      if (log && step % 10 == 1) {
        log->add_scalar("train/loss", loss, step);
        log->add_scalar("train/lr", optimizer.lr(), step);
        log->add_scalar("data/seconds_waited", batches.seconds_waited(), step);
      }
      const bool stops = settings.ranks.any(interrupt.requested());
      if (state && (stops || step % settings.save_every == 0)) state->save();
      if (stops) {
        progress.print(state ? "saved to " + state->path() + "; --resume goes on from there"
                             : "stopped; with --checkpoint FILE it would have saved");
        return interrupt.requested() ? interrupt.exit_status() : 1;
      }
    }
    if (state) state->save();
    if (!log) continue;
    for (const auto& [name, weights] : net.state_dict())
      log->add_histogram(name, weights, schedule.last_epoch());
  }
  if (!losses.empty() && settings.reports)
    plot(steps, losses, {.title = "training loss", .x_label = "step"});
  return 0;
}

// Counts the images by their label, in rows, and by the class with the highest score, in columns.
static Tensor confusion_matrix(Net& net, const data::LabelledImages& examples, Device device) {
  const NoGradGuard no_grad;  // Nothing is learnt here, so nothing needs recording.
  Tensor counts = zeros({10, 10}, device);
  for (auto [images, labels] :
       data::from_tensors(examples.images, examples.labels).batch(250).to(device)) {
    const Tensor guesses = net(normalise(images)).argmax(1);
    counts += matmul(one_hot(labels, 10).t().to(kFloat32), one_hot(guesses, 10).to(kFloat32));
  }
  return counts;
}

// Saves the way from pixels to scores as a graph, which `keen run` and any program can run.
static void export_graph(Net& net, const Settings& settings) {
  const NoGradGuard no_grad;
  const Graph graph = trace([&](const Tensor& images) { return net(normalise(images)); },
                            {zeros({2, 1, 28, 28}, {kUInt8, settings.device})},
                            {.dynamic = {{.input = 0, .dim = 0, .name = "batch"}},
                             .inputs = {"images"},
                             .outputs = {"scores"}});
  graph.save(settings.export_to);
}

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  const CLI::Range positive(1, INT32_MAX);
  app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(positive);
  app.add_option("--batch-size", settings.batch_size, "Images in a step")->check(positive);
  app.add_option("--lr", settings.lr, "The peak of the learning rate")->check(CLI::PositiveNumber);
  app.add_option("--seed", settings.seed, "For the first weights and the order of the images");
  app.add_option("--limit", settings.limit, "Uses only so many images of each set")
      ->check(positive)
      ->default_str("");
  app.add_option("--threads", settings.threads, "CPU threads")->check(positive);
  app.add_option("--device", settings.device, "Where to train");
  app.add_option("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  app.add_option("--checkpoint", settings.checkpoint, "A file to save the run to");
  std::string resume_from;
  const auto* resume =
      app.add_option("--resume", resume_from, "Goes on from the checkpoint")->expected(0, 1);
  app.add_option("--save-every", settings.save_every, "Steps between checkpoints")->check(positive);
  app.add_option("--logdir", settings.logdir, "A folder for TensorBoard's curves");
  app.add_flag("--compile", settings.compile, "Replays a trace of the step");
  const std::map<std::string, Dtype> precisions{
      {"f32", kFloat32}, {"bf16", kBFloat16}, {"f16", kFloat16}};
  std::string precision = "f32";
  app.add_option("--precision", precision, "What the layers train in")
      ->check(CLI::IsMember(precisions));
  app.add_option("--export", settings.export_to, "A .keen, .mlir or .onnx file for the result");
  CLI11_PARSE(app, argc, argv);

  settings.precision = precisions.at(precision);
  settings.resume = resume->count() > 0;
  if (settings.checkpoint.empty()) settings.checkpoint = resume_from;
  if (settings.resume &&
      (settings.checkpoint.empty() || (!resume_from.empty() && resume_from != settings.checkpoint)))
    throw std::runtime_error("--resume needs one file: its own, or that of --checkpoint");
  if (!settings.resume && std::filesystem::is_regular_file(settings.checkpoint) &&
      !std::filesystem::is_empty(settings.checkpoint))
    throw std::runtime_error(settings.checkpoint + " exists: add --resume to go on, or remove it");

  set_num_threads(settings.threads);
  manual_seed(settings.seed);
  Net net;
  net.to(settings.device);
  // A mistake in the name should show now, and not after the training.
  if (const std::string& path = settings.export_to; !path.empty()) {
    const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
    if (!(path.ends_with(".keen") || path.ends_with(".mlir") || path.ends_with(".onnx")) ||
        !std::filesystem::is_directory(folder))
      throw std::runtime_error(
          "--export needs a .keen, .mlir or .onnx file in a folder that exists");
  }
  data::Mnist mnist = data::load_mnist(settings.data);
  for (data::LabelledImages* set : {&mnist.train, &mnist.test})
    *set = {set->images.slice(0, 0, settings.limit), set->labels.slice(0, 0, settings.limit)};
  if (settings.reports) {
    fmt::print("training on {} images, on {} with {} thread(s) in each of {} process(es)\n",
               mnist.train.images.size(0), settings.device, settings.threads,
               settings.ranks.size());
  }

  if (const int status = train(net, mnist.train, settings)) return status;
  if (!settings.reports) return 0;
  if (!settings.export_to.empty()) export_graph(net, settings);

  const Tensor counts = confusion_matrix(net, mnist.test, settings.device);
  const std::vector<std::string> kinds = {"T-shirt", "trouser", "pullover", "dress", "coat",
                                          "sandal",  "shirt",   "sneaker",  "bag",   "boot"};
  show(counts, {.title = "test images", .x_label = "taken for", .rows = kinds, .columns = kinds});
  fmt::print("test accuracy: {:.4f}\n",
             counts.diagonal().sum().item<double>() / counts.sum().item<double>());
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
