#include <keen/models/resnet.h>

#include <keen/keen.h>

#include <map>

namespace keen::models {
namespace {

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride,
                       Device device) {
  return {inputs,
          outputs,
          kernel,
          {.stride = stride, .padding = kernel / 2, .bias = false, .device = device}};
}

nn::BatchNorm2d norm(int64_t channels, Device device) {
  return nn::BatchNorm2d(channels, {.device = device});
}

int64_t outputs_of(int64_t width, const ResNetOptions& options) {
  return options.bottleneck ? 4 * width : width;
}

ResNetOptions options_of(const Config& config) {
  const std::map<std::string, ResNetOptions> known{{"resnet18", {{2, 2, 2, 2}}},
                                                   {"resnet34", {{3, 4, 6, 3}}},
                                                   {"resnet50", {{3, 4, 6, 3}, true}},
                                                   {"resnet101", {{3, 4, 23, 3}, true}},
                                                   {"resnet152", {{3, 8, 36, 3}, true}}};
  const auto found = known.find(config.get<std::string>("architecture"));
  if (found == known.end()) config.refuse("architecture");
  config.require<std::string>("global_pool", "avg");
  return {found->second.blocks, found->second.bottleneck, config.size("num_classes"), kMeta};
}

ImageSettings image_of(const Config& trained) {
  ImageSettings image;
  const auto sizes = trained.get<std::vector<int64_t>>("input_size", {image.size});
  const double share = trained.get("crop_pct", 0.875);
  if (sizes.empty() || sizes.back() < 1 || sizes.back() > 1 << 16) trained.refuse("input_size");
  if (share < 0.01) trained.refuse("crop_pct");
  return {sizes.back(), static_cast<int64_t>(static_cast<double>(sizes.back()) / share),
          trained.get("interpolation", image.interpolation), trained.get("mean", image.mean),
          trained.get("std", image.std)};
}

}  // namespace

ResNet::Block::Block(int64_t inputs, int64_t width, int64_t stride, const ResNetOptions& o)
    : conv1(convolution(inputs, width, o.bottleneck ? 1 : 3, o.bottleneck ? 1 : stride, o.device)),
      conv2(convolution(width, width, 3, o.bottleneck ? stride : 1, o.device)),
      bn1(norm(width, o.device)),
      bn2(norm(width, o.device)) {
  const int64_t outputs = outputs_of(width, o);
  if (o.bottleneck) {
    conv3 = convolution(width, outputs, 1, 1, o.device);
    bn3 = norm(outputs, o.device);
  }
  if (stride != 1 || inputs != outputs)
    downsample =
        nn::Sequential{convolution(inputs, outputs, 1, stride, o.device), norm(outputs, o.device)};
}

Tensor ResNet::Block::forward(const Tensor& x) {
  Tensor y = bn2(conv2(relu(bn1(conv1(x)))));
  if (conv3 && bn3) y = (*bn3)((*conv3)(relu(std::move(y))));
  return relu(std::move(y) + (downsample ? (*downsample)(x) : x));
}

ResNet::ResNet(const ResNetOptions& options)
    : conv1(convolution(3, 64, 7, 2, options.device)),
      bn1(norm(64, options.device)),
      fc(outputs_of(512, options), options.classes, {.device = options.device}) {
  const std::array stages{&layer1, &layer2, &layer3, &layer4};
  int64_t channels = 64;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const int64_t width = 64 << stage;
    for (int64_t i = 0; i < options.blocks[stage]; ++i, channels = outputs_of(width, options))
      stages[stage]->emplace_back(channels, width, i == 0 && stage > 0 ? 2 : 1, options);
  }
  for (const nn::Conv2d* layer : modules<nn::Conv2d>())
    nn::init::kaiming_normal_(layer->weight, 0, "fan_out", "relu");
}

ResNet::ResNet(const Pretrained& files) : ResNet(options_of(files.config())) {
  image = image_of(files.config()["pretrained_cfg"]);
  files.assign(*this, files.weights());
}

Tensor ResNet::features(const Tensor& images) {
  Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
  for (std::vector<Block>* stage : {&layer1, &layer2, &layer3, &layer4}) {
    for (Block& block : *stage) x = block(x);
  }
  return x.mean({2, 3});
}

}  // namespace keen::models
