#pragma once

#include <keen/models/pretrained.h>
#include <keen/nn/layers/convolution.h>
#include <keen/nn/layers/linear.h>
#include <keen/nn/layers/normalization.h>
#include <keen/nn/layers/sequential.h>

#include <array>

namespace keen::models {

/// By default ResNet-18.
struct ResNetOptions {
  std::array<int64_t, 4> blocks = {2, 2, 2, 2};
  /// Blocks of three convolutions, as from ResNet-50 on.
  bool bottleneck = false;
  int64_t classes = 1000;
  Device device = {};
};

/// What a model was trained to see: the middle `size` pixels of an image whose shorter side was
/// scaled to `resized`, from 0 to 1, and normalised.
struct ImageSettings {
  int64_t size = 224;
  int64_t resized = 256;
  std::string interpolation = "bilinear";
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> std = {0.229, 0.224, 0.225};
};

/// With the names of timm and torchvision.
struct ResNet : nn::Module {
  struct Block : nn::Module {
    Block(int64_t inputs, int64_t width, int64_t stride, const ResNetOptions& options);
    nn::Conv2d conv1, conv2;
    nn::BatchNorm2d bn1, bn2;
    std::optional<nn::Conv2d> conv3;
    std::optional<nn::BatchNorm2d> bn3;
    std::optional<nn::Sequential> downsample;
    KEEN_MODULE(conv1, bn1, conv2, bn2, conv3, bn3, downsample)
    Tensor forward(const Tensor& x);
  };

  /// With random weights.
  explicit ResNet(const ResNetOptions& options);
  explicit ResNet(const Pretrained& files);
  /// One of timm's ResNet-18, 34, 50, 101 or 152, such as "timm/resnet18.a1_in1k".
  static ResNet from_pretrained(const std::string& name, const PretrainedOptions& options = {}) {
    return ResNet(Pretrained(name, options));
  }

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  std::vector<Block> layer1, layer2, layer3, layer4;
  nn::Linear fc;
  KEEN_MODULE(conv1, bn1, layer1, layer2, layer3, layer4, fc)
  ImageSettings image;

  /// From images [batch, 3, height, width] to what `fc` reads, and to logits [batch, classes].
  Tensor features(const Tensor& images);
  Tensor forward(const Tensor& images) { return fc(features(images)); }
};

}  // namespace keen::models
