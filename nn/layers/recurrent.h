#pragma once

// Recurrent layers over x [length, batch, features], [batch, length, features] if `batch_first`, or
// [length, features]. A state is [layers * directions, batch, hidden_size], and starts as zeros
// unless one is given. With `lengths`, an integer for each sequence, the rest of a sequence is
// padding: its outputs are zeros, the last state is that at its true end, and the reverse direction
// starts there.

#include <keen/nn/module.h>

namespace keen {
namespace nn {

struct RNNOptions {
  int64_t num_layers = 1;
  std::string nonlinearity = "tanh";  ///< Or "relu".
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< Between layers.
  bool bidirectional = false;
  Device device = {};
  Dtype dtype = kFloat32;
};

struct GRUOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< Between layers.
  bool bidirectional = false;
  Device device = {};
  Dtype dtype = kFloat32;
};

using LSTMOptions = GRUOptions;

/// The hidden state and the cell state.
struct LSTMState {
  Tensor h = {};
  Tensor c = {};

  void for_each_tensor(const auto& use) {
    use(h);
    use(c);
  }
};

template <class State>
struct RecurrentResult {
  Tensor output;  ///< The last layer's at each step, with the two directions side by side.
  State state;    ///< After the last step.

  void for_each_tensor(const auto& use) {
    use(output);
    detail::for_each_tensor(state, use);
  }
};

/// Of one layer in one direction. Each has the rows of its gates one after another.
struct RecurrentWeights {
  Parameter weight_ih;
  Parameter weight_hh;
  Parameter bias_ih;
  Parameter bias_hh;
};

}  // namespace nn

namespace detail {

enum Cell : uint8_t;

struct Recurrent : nn::Module {
  /// By layer and then direction, under the keys "weight_ih_l0", "weight_ih_l0_reverse" and so on.
  std::vector<nn::RecurrentWeights> weights;

 protected:
  Recurrent(Cell cell, int64_t input_size, int64_t hidden_size, const nn::GRUOptions& options);

  nn::RecurrentResult<nn::LSTMState> run(const Tensor& x, const nn::LSTMState& state,
                                         const Tensor& lengths) const;
  void visit_unnamed_members(MemberVisitor& visitor);

 private:
  Cell cell_;
  nn::GRUOptions options_;
};

}  // namespace detail

namespace nn {

/// Elman's layer: each state is the nonlinearity of a linear map of the input and the last state.
struct RNN : detail::Recurrent {
  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});

  RecurrentResult<Tensor> forward(const Tensor& x, const Tensor& h = {},
                                  const Tensor& lengths = {}) const;
  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& h = {},
                                     const Tensor& lengths = {}) const;
  void visit_members(detail::MemberVisitor& visitor) override;
};

/// Gated recurrent units. The gates are in the order reset, update, new.
struct GRU : detail::Recurrent {
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {});

  RecurrentResult<Tensor> forward(const Tensor& x, const Tensor& h = {},
                                  const Tensor& lengths = {}) const;
  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& h = {},
                                     const Tensor& lengths = {}) const;
  void visit_members(detail::MemberVisitor& visitor) override;
};

/// Long short-term memory. The gates are in the order input, forget, cell, output.
struct LSTM : detail::Recurrent {
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {});

  RecurrentResult<LSTMState> forward(const Tensor& x, const LSTMState& state = {},
                                     const Tensor& lengths = {}) const;
  RecurrentResult<LSTMState> operator()(const Tensor& x, const LSTMState& state = {},
                                        const Tensor& lengths = {}) const;
  void visit_members(detail::MemberVisitor& visitor) override;
};

// Single steps, from x [batch, features] or [features] and a state to the next state.

struct RNNCellOptions {
  bool bias = true;
  std::string nonlinearity = "tanh";
  Device device = {};
  Dtype dtype = kFloat32;
};

struct GRUCellOptions {
  bool bias = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

using LSTMCellOptions = GRUCellOptions;

struct RNNCell : Module, RecurrentWeights {
  RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options = {});
  KEEN_MODULE(weight_ih, weight_hh, bias_ih, bias_hh)
  Tensor forward(const Tensor& x, const Tensor& h = {}) const;

 private:
  detail::Cell cell_;
};

struct GRUCell : Module, RecurrentWeights {
  GRUCell(int64_t input_size, int64_t hidden_size, const GRUCellOptions& options = {});
  KEEN_MODULE(weight_ih, weight_hh, bias_ih, bias_hh)
  Tensor forward(const Tensor& x, const Tensor& h = {}) const;
};

struct LSTMCell : Module, RecurrentWeights {
  LSTMCell(int64_t input_size, int64_t hidden_size, const LSTMCellOptions& options = {});

  LSTMState forward(const Tensor& x, const LSTMState& state = {}) const;
  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const;
  void visit_members(detail::MemberVisitor& visitor) override;
};

}  // namespace nn
}  // namespace keen
