// usage: failing_rank WAY DEVICE
// Rank 1 fails in the given way, while the others go on.

#include <keen/device/environment.h>
#include <keen/distributed.h>
#include <unistd.h>

#include <csignal>

using namespace keen;

int main(int /*count*/, char** arguments) {  // NOLINT(bugprone-exception-escape): that is a way.
  const std::string way = arguments[1];
  if (way == "absent" && detail::environment("PMIX_RANK") == "1") pause();
  const distributed::Group group = distributed::world();
  const bool fails = group.rank() == 1;
  nn::Linear layer(2, 2);
  layer.to(arguments[2]);
  const distributed::DataParallel parallel(layer);
  const Tensor x = ones({2}, Device(arguments[2]));
  synchronize(x.device());
  if (way == "stall" || way == "stop") distributed::set_timeout(1);
  if (way == "throw" && fails) throw std::runtime_error("out of luck");
  if (way == "return" && fails) return 3;
  if (way == "end" && fails) return 0;
  if (way == "die" && fails) std::raise(SIGKILL);
  if (way == "stop" && fails) std::raise(SIGSTOP);
  if (way == "stall" && fails) pause();
  if (way == "differ") std::cout << (fails ? group.broadcast(x) : group.all_reduce(x));
  if (way == "send" && group.rank() == 0) group.send(x, 1);
  if (way == "send" && fails) std::cout << group.receive(x.to(kInt32), 0);
  if (way == "branch")
    compile([&](const Tensor& y) {
      return (fails ? layer.bias * y : layer(y)).sum().backward(), y + 1;
    })(x);
  if (way == "broken") pause();
  layer(x).sum().backward();
  std::cout << layer.bias.grad() << '\n';
  if (way != "linger") return 0;
  distributed::set_timeout(1);
  if (fails) sleep(3);
}
