// Uses all the optional libraries.

#include <keen/distributed.h>
#include <keen/images.h>
#include <keen/keen.h>
#include <keen/models.h>
#include <keen/onnx.h>

using namespace keen;

int main() try {
  save_image(ones({2, 5}), "white.png");
  trace([](const Tensor& x) { return x * 2; }, {ones({1})}).save("twice.onnx");
  std::cout << load_image("white.png").sizes()
            << onnx_import("twice.onnx")(distributed::world().all_reduce(ones({1})))[0];
  const models::Gpt2 model({.vocabulary = 5, .width = 8, .layers = 1, .heads = 1});
  std::cout << generate(model, {1}, {.max_new_tokens = 3}).size();
  load_image("none.png");
} catch (const Error& error) {
  std::cout << error.place();
}
