// An op of your own, with a kernel in C++. Run it with ./run script tutorials/13_custom_op.cc
//
// The op is an exponential moving average along the last dimension:
//
//   y[i] = decay * y[i - 1] + (1 - decay) * x[i]
//
// In tensor ops that would be a loop with a few calls for each element. If all that you need is
// another derivative, a custom function is less work: see 02_autograd.cc.

#include <keen/keen.h>

using namespace keen;

// 1. An op is a struct, and its data members are its attributes.
struct Smooth {
  static constexpr char kName[] = "smooth";
  double decay;
  bool reverse = false;
  KEEN_ATTRIBUTES(decay, reverse)

  // 2. The shape function checks the inputs and describes the result, for every device. In a trace
  // a size may be a symbol, so it uses sym_sizes().
  void infer(custom::Inputs inputs, custom::Spec& result) const {
    if (inputs[0].dim() == 0)
      throw Error(ErrorKind::kShape, kName, "a number has no dimension to smooth");
    result.sizes = inputs[0].sym_sizes();
  }

  // 3. The derivative is written in ops, so it can be differentiated too. Here it is the same op,
  // run the other way. One that reads b.input(0) would say so:
  //      static constexpr custom::Saves kSaves = {custom::kInput0};
  void derive(custom::Backward& b) const {
    b.set(0, custom::call(Smooth{decay, !reverse}, b.grad()));
  }
};

// 4. A kernel fills the result. All of its tensors are row-major.
template <class T>
void smooth_on_cpu(const Smooth& op, custom::Inputs inputs, custom::Results results) {
  const T* x = inputs[0].data_ptr<T>();
  T* y = results[0].data_ptr<T>();
  const int64_t length = inputs[0].size(-1);
  for (int64_t start = 0; start < inputs[0].numel(); start += length) {
    double average = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = start + (op.reverse ? length - 1 - step : step);
      average = op.decay * average + (1 - op.decay) * x[i];
      y[i] = static_cast<T>(average);
    }
  }
}

// 5. Each kernel is registered for a device and a dtype, here while the program starts.
const bool kRegistered = custom::register_kernel<Smooth, smooth_on_cpu<float>>(kCPU, kFloat32) &&
                         custom::register_kernel<Smooth, smooth_on_cpu<double>>(kCPU, kFloat64);

// 6. Callers get a plain function.
Tensor smooth(const Tensor& x, double decay) { return custom::call(Smooth{decay}, x); }

int main() {
  Tensor x = tensor({8.0, 0.0, 0.0, 16.0}).requires_grad_();
  Tensor y = smooth(x, 0.5);
  y.sum().backward();
  fmt::print("smoothed: {}\ngradient: {}\n", y.detach(), x.grad());

  // Always check a derivative against finite differences. These throw if it is wrong.
  auto squared = [](const std::vector<Tensor>& inputs) { return smooth(inputs[0], 0.9).square(); };
  Tensor probe = randn({2, 5}, kFloat64).requires_grad_();
  fmt::print("both derivatives hold: {}\n",
             gradcheck(squared, {probe}) && gradgradcheck(squared, {probe}));

  // It is one node in a trace, like any built-in op.
  std::cout << trace([](Tensor signal) { return smooth(signal, 0.5) * 2; }, {x}) << '\n';

  try {
    smooth(arange(4), 0.5);
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
  }
}
