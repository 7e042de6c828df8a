// Says what is in a photo, with a ResNet that was trained on ImageNet. Run it with
//
//   ./run script tutorials/14_classify_photo.cc PHOTO [MODEL]
//
// The first run downloads the 47 MB of timm/resnet18.a1_in1k, by Ross Wightman, from Hugging Face.

#include <keen/images.h>
#include <keen/keen.h>
#include <keen/models.h>

using namespace keen;

// timm's files have no names for ImageNet's classes, but those of Microsoft's ResNet have.
models::Config class_names(const models::Config& own) {
  if (own.contains("id2label")) return own["id2label"];
  if (own.size("num_classes") != 1000) return models::Config::from_text("{}");
  return models::Config::from_file(
      models::hub_file("microsoft/resnet-50", "config.json"))["id2label"];
}

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::runtime_error("usage: classify_photo PHOTO [MODEL]");
  Tensor photo = load_image(argv[1]);

  const Device device = best_device();
  const models::Pretrained files(argc > 2 ? argv[2] : "timm/resnet18.a1_in1k", {.device = device});
  models::ResNet net(files);

  // A model does best on what it was trained to see, which its config describes.
  const models::ImageSettings& seen = net.image;
  photo = vision::resize(photo, seen.resized, {.interpolation = seen.interpolation});
  photo = vision::center_crop(photo, seen.size);
  photo = vision::normalize(vision::to_float(photo), seen.mean, seen.std);

  const NoGradGuard no_grad;
  const Tensor chances = net(photo.unsqueeze(0).to(device))[0].softmax(0);
  const auto [best, classes] = chances.topk(std::min<int64_t>(5, chances.numel()));
  const models::Config names = class_names(files.config());
  for (int64_t i = 0; i < best.numel(); ++i) {
    const std::string number = std::to_string(classes[i].item<int64_t>());
    fmt::print("{:5.1f}%  {}\n", 100 * best[i].item<double>(),
               names.get(number, "class " + number));
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
