#pragma once

// What the manual's examples take as given.

#include <keen/distributed.h>
#include <keen/keen.h>
#include <keen/ops/primitives/activations.h>

#if __has_include(<keen/images.h>)
#include <keen/images.h>
#endif
#if __has_include(<keen/models.h>)
#include <keen/models.h>
#endif
#if __has_include(<keen/onnx.h>)
#include <keen/onnx.h>
#endif

#include <fstream>

using namespace keen;

struct Net : nn::Module {
  nn::Linear fc1{2, 2}, head{2, 2}, backbone{2, 2};
  KEEN_MODULE(fc1, head, backbone)
  Tensor forward(Tensor x);
};

struct Bend {
  static constexpr char kName[] = "bend";
  double slope;
  KEEN_ATTRIBUTES(slope)
  void infer(custom::Inputs inputs, custom::Spec& result) const;
};

struct Recordings {
  int64_t size() const;
  std::pair<Tensor, Tensor> get(int64_t i) const;
};

extern Net net;
extern Tensor a, b, w, x, y, batch, example, features, ids, images, labels, lengths, loss;
extern std::vector<Tensor> embeddings, losses;
extern optim::Adam opt;
extern optim::StepLR schedule;
extern data::Pipeline<1> lines;
extern data::Pipeline<2> batches;
extern Recordings recordings, train;
extern Device device;
extern Graph graph;
extern StateDict state;
extern DLManagedTensorVersioned* theirs;
extern int64_t batch_size, epoch, steps;

Tensor step(Tensor x, Tensor y);
Tensor train_step();
void evaluate(Net& model);
