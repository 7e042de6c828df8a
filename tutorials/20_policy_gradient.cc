// An agent learns to balance a pole on a cart, by proximal policy optimisation (PPO). Run it with
//
//   ./run script tutorials/20_policy_gradient.cc [SEED]
//
// At each step the actor pushes the cart left or right, and earns 1. The critic guesses how much is
// still to come. Actions that turned out better than its guess are then made more likely.

#include <keen/keen.h>

using namespace keen;

constexpr int64_t kCarts = 32;     // They all move at once.
constexpr int64_t kHorizon = 128;  // The steps that each takes between two updates.
constexpr int64_t kLongest = 500;  // An episode ends there, even if the pole is still up.
constexpr int kUpdates = 40;
constexpr double kDiscount = 0.98;
constexpr double kLambda = 0.95;  // How far an advantage trusts what happened over the critic.
constexpr double kClip = 0.2;
constexpr double kCriticWeight = 0.01;

// A state has a row for each cart: its place and speed, and the pole's angle and rate of turning.
Tensor first_state() { return rand({kCarts, 4}) * 0.1 - 0.05; }

// The state a fiftieth of a second later. An action is 0 for left, and 1 for right.
Tensor advance(const Tensor& state, const Tensor& action) {
  constexpr double kGravity = 9.8, kPoleMass = 0.1, kMass = 1.1, kHalfLength = 0.5;
  const Tensor speed = state.select(1, 1), angle = state.select(1, 2), turn = state.select(1, 3);
  const Tensor force = where(action == 1, 10.0, -10.0);
  const Tensor push = (force + kPoleMass * kHalfLength * square(turn) * sin(angle)) / kMass;
  const Tensor turn_change = (kGravity * sin(angle) - cos(angle) * push) /
                             (kHalfLength * (4.0 / 3 - kPoleMass / kMass * square(cos(angle))));
  const Tensor speed_change = push - kPoleMass * kHalfLength / kMass * turn_change * cos(angle);
  return state + 0.02 * stack({speed, speed_change, turn, turn_change}, 1);
}

// The cart has left the track, or the pole leans by over 12 degrees.
Tensor has_failed(const Tensor& state) {
  return (abs(state.select(1, 0)) > 2.4) | (abs(state.select(1, 2)) > 0.2094);
}

nn::Sequential mlp(int64_t outputs) {
  return {nn::Linear(4, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(), nn::Linear(64, outputs)};
}

struct Agent : nn::Module {
  nn::Sequential actor = mlp(2), critic = mlp(1);
  KEEN_MODULE(actor, critic)

  // The actor's two scores are the logits of a categorical distribution.
  Tensor act(const Tensor& state) const {
    return multinomial(actor(state).softmax(1), 1).squeeze(1);
  }
  Tensor log_prob(const Tensor& state, const Tensor& action) const {
    return actor(state).log_softmax(1).gather(1, action.unsqueeze(1)).squeeze(1);
  }
  // Scaled by the most that can be earned, so that the network's own output stays near 1.
  Tensor value(const Tensor& state) const { return critic(state).squeeze(-1) / (1 - kDiscount); }
};

// Plays kHorizon steps, and leaves the carts where they are then. `age` counts an episode's steps.
// Returns a data set of states, actions, their log-probabilities, advantages and returns.
auto play(const Agent& agent, Tensor& state, Tensor& age) {
  const NoGradGuard no_grad;
  std::vector<Tensor> states, actions, surprises, endings;
  for (int64_t t = 0; t < kHorizon; ++t) {
    const Tensor action = agent.act(state);
    const Tensor next = advance(state, action);
    const Tensor failed = has_failed(next), ended = failed | (age + 1 == kLongest);
    // Only a failure ends the earnings. Running out of time is no fault of the action.
    const Tensor future = where(failed, 0, agent.value(next));
    states.push_back(state);
    actions.push_back(action);
    surprises.push_back(1 + kDiscount * future - agent.value(state));
    endings.push_back(ended);
    state = where(ended.unsqueeze(1), first_state(), next);
    age = where(ended, 0, age + 1);
  }

  // An action's advantage is a fading sum of the critic's surprises in the rest of its episode.
  const Tensor advantages = zeros({kHorizon + 1, kCarts});
  for (int64_t t = kHorizon - 1; t >= 0; --t)
    advantages[t] = surprises[t] + kDiscount * kLambda * where(endings[t], 0, advantages[t + 1]);

  // An example is one step of one cart.
  const Tensor seen = cat(states), taken = cat(actions);
  const Tensor advantage = advantages.slice(0, 0, kHorizon).flatten();
  return data::from_tensors(seen, taken, agent.log_prob(seen, taken),
                            (advantage - advantage.mean()) / (advantage.std() + 1e-8),
                            advantage + agent.value(seen));
}

// Plays one new episode with each cart, to its end.
double mean_episode_length(const Agent& agent) {
  const NoGradGuard no_grad;
  Tensor state = first_state(), playing = ones({kCarts}, kBool), length = zeros({kCarts});
  for (int64_t t = 0; t < kLongest && playing.any().item<bool>(); ++t) {
    length += playing;
    state = advance(state, agent.act(state));
    playing &= ~has_failed(state);
  }
  return length.mean().item<double>();
}

int main(int argc, char** argv) try {
  manual_seed(argc > 1 ? std::stoull(argv[1]) : 0);
  Agent agent;
  optim::Adam optimizer(agent.parameters(), {.lr = 1e-3});
  optim::LinearLR schedule(optimizer,
                           {.start_factor = 1, .end_factor = 0, .total_iters = kUpdates});

  std::vector<double> lengths = {mean_episode_length(agent)};
  Tensor state = first_state(), age = zeros({kCarts}, kInt64);
  for (int update = 1; update <= kUpdates; ++update) {
    const auto batches = play(agent, state, age).shuffle().batch(256);
    for (int epoch = 0; epoch < 4; ++epoch) {
      for (auto [states, actions, old_log_probs, advantages, returns] : batches) {
        // The clamp takes away any gain from moving far from the policy that played.
        const Tensor ratio = exp(agent.log_prob(states, actions) - old_log_probs);
        const Tensor gain =
            minimum(ratio * advantages, ratio.clamp(1 - kClip, 1 + kClip) * advantages);
        const Tensor error = mse_loss(agent.value(states), returns);
        optimizer.zero_grad();
        (kCriticWeight * error - gain.mean()).backward();
        nn::clip_grad_norm_(agent.parameters(), 0.5);
        optimizer.step();
      }
    }
    schedule.step();
    lengths.push_back(mean_episode_length(agent));
  }

  plot(lengths, {.title = "mean episode length", .x_label = "update"});
  fmt::print("mean episode length: {:.0f} at the start, {:.0f} at the end\n", lengths.front(),
             lengths.back());
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
