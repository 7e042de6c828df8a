// Devices and streams. Run it with ./run script tutorials/12_devices.cc
//
// It uses a GPU if there is one, and else does the same on the CPU.

#include <keen/keen.h>

using namespace keen;

int main() {
  // describe_devices() says what was found, or why not.
  const Device device = best_device();
  fmt::print("{}working on {}\n", describe_devices(), device);

  // An op runs where its inputs are. A seed gives the same uniform numbers on every device.
  manual_seed(0);
  const Tensor weights = rand({64, 64}, device);
  manual_seed(0);
  fmt::print("the same draws: {}\n", weights.cpu().equal(rand({64, 64})));

  // A GPU's ops return at once, and so do the CPU's on a stream that you make. A guard sends this
  // thread's ops to its stream.
  const Stream side(device);
  const Tensor x = ones({8, 64}, device);
  Tensor y;
  const Event start = side.record();
  {
    const StreamGuard on(side);
    y = matmul(x, weights).relu();
  }
  const Event end = side.record();

  // Streams order themselves. This write waits until the product has read x, and the sum waits for
  // y, though both are on the default stream. Reading a value is what makes the host wait.
  x.zero_();
  fmt::print("the product saw the ones: {}\n", allclose(y.sum(), 8 * weights.sum(), 1e-4));
  fmt::print("it took {:.2f} ms\n", start.elapsed_time(end));

  // A function of yours can take its turn in a stream.
  side.enqueue([] { fmt::print("the side stream has come this far\n"); });
  side.synchronize();

  // A wrong shape throws at the call. What only a kernel can see throws when a result is read.
  try {
    const StreamGuard on(side);
    const Tensor row = weights.index_select(0, tensor({64}, device));
    fmt::print("the call returned\n");
    fmt::print("{}\n", row.sum());
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
  }

  // Freed memory is kept for later tensors, until empty_cache().
  empty_cache(device);
  fmt::print("{} bytes are cached\n", memory_stats(device).cached_bytes);
}
