#!/usr/bin/env bash
# usage: repl_piped_test.sh KEEN_COMMAND
# What the REPL prints, and that no mistake ends it or loses a variable.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
keen=$1
[[ -n ${KEEN_CLING:-} ]] || skip "KEEN_CLING names no cling; ./run repl installs one"
cd "$WORK"

# Standard input is code, and after "//>" what the output must have next. Only those say "error".
check() {
  local input output expected
  input=$(cat)
  output=$("$keen" repl "$@" 2>&1 <<<"$input") || failed "it ended with $?: $output"
  [[ $(grep -c 'error: ' <<<"$output") == $(grep -c '//> error: ' <<<"$input") ]] ||
    failed "there are other errors than expected in: $output"
  while read -r expected; do
    expect_text "$expected" "$output"
    output=${output#*"$expected"}
  done < <(sed -n 's|.*//> ||p' <<<"$input")
}

check <<'INPUT'
Tensor x = tensor({1.0, 2.0, 3.0}).requires_grad_();
x                                   //> tensor([1., 2., 3.], requires_grad=true)
                                    //> float32 [3] on cpu, with no gradient yet
matmul(x, ones({2}));               //> error: matmul: cannot multiply [3] by [2]
(x * x).sum().backward();
x.grad()                            //> tensor([2., 4., 6.])
nonsense + 1                        //> error: use of undeclared identifier 'nonsense'
std::vector<int> v{1, "two"};       //> error: no matching constructor
std::vector<int> v{1, 2}            //> {1, 2}
Tensor none;
none                                //> tensor(undefined)
none + 1                            //> error: add: input 0 is undefined
grad(checkpoint([](Tensor t) { return t * t * t; }, x).sum(), {x})[0]  //> tensor([ 3., 12., 27.])
x.detach().max(0)                   //> ValuesAndIndices{values = tensor(3.), indices = tensor(2)}
zeros({50, 50}, kFloat64)           //> ..., 0., 0., 0.]
                                    //> float64 [50, 50] on cpu
x.sizes()                           //> [3]
std::vector<double>(300, 0.5)       //> and 200 more
std::map<std::string, int>{{"a", 1}}  //> {"a" = 1}
struct Pair { float a; struct { std::string b; } inner; };
Pair{1, {"x"}}                      //> Pair{a = 1.0, inner = {b = "x"}}
int* nowhere = nullptr;
*nowhere                            //> error: crashed
int endless(int n) { return endless(n + 1) + 1; }
endless(0)                          //> error: crashed
throw 1;                            //> error: something was thrown
int missing();
missing()                           //> error: keen_prompt
int found = missing();              //> error: keen_prompt
x                                   //> with a gradient
help("conv2d")                      //> int64_t groups = 1;
max_pool2d                          //> Tensor
INPUT

# Names.
check <<'INPUT'
std::string s = "first";
std::string s = "second";
s                                   //> "second"
Tensor s = ones({2});
Tensor s = matmul(s, ones({3}));    //> error: matmul
                                    //> leave the type out
nn::Linear s{-1, 2};                //> error: Linear
s                                   //> tensor([1., 1.])
Tensor kept = s * 5; matmul(kept, ones({3})); kept = s;  //> error: matmul
kept                                //> tensor([5., 5.])
auto [values, indices] = s.max(0);
auto [values, indices] = kept.max(0);
values                              //> tensor(5.)
Tensor data = ones({4}), mean = data.mean(), grad = data * 2, y1 = data, index = data;
M_E * mean                          //> tensor(2.7183)
mean + grad + y1 + index            //> tensor([5., 5., 5., 5.])
data::from_tensors(data).batch(2).size()  //> 2
mean(data)                          //> error: type
                                    //> write keen::mean
int calls = 0;
const std::string once = std::to_string(++calls);
static Tensor still = ones({1}) * ++calls;
const int early = calls;
auto counter = [count = calls]() mutable { return ++count; };
calls = 10;
counter(); once.size(); still.size(0);
std::tuple(once, still.item<int>(), early, counter(), calls)  //> {"1", 2, 2, 4, 10}
int twice(int n);
int four_times(int n) { return twice(twice(n)); }
int twice(int n) { return 2 * n; }
double twice(double n) { return -n; }
int twice(int n) { return 3 * n; }
std::tuple(four_times(1), twice(1), twice(1.0))  //> {4, 3, -1.0}
INPUT

# Models, custom functions and graphs.
check <<'INPUT'
struct Net : nn::Module { nn::Linear fc{2, 1}; KEEN_MODULE(fc) Tensor forward(Tensor x); };
Tensor Net::forward(Tensor x) { return fc(x); }
Net()(ones({2})).sizes()            //> [1]
struct Net : nn::Module
{
  nn::Linear fc{2, 3};
  KEEN_MODULE(fc)
  Tensor forward(Tensor x) { return fc(x); }
};
Net net;
net                                 //> 9 parameters
net.state_dict()                    //> fc.weight  float32 [3, 2] on cpu
Tensor shift = ones({2});
auto by_default = [&](Tensor t) { return net(t); };
auto by_name = [&net, shift](Tensor t) { return net(t + shift); };
shift = zeros({2});
equal(by_name(shift), by_default(shift + 1))  //> true
Graph graph = trace(by_default, {shift});
graph                               //> output0: float32 [3]
graph.save("net.keen");
equal(Graph::load("net.keen").run({shift})[0], net(shift))  //> true
auto batches = data::from_tensors(arange(6))
                   .batch(4);
if (batches.size() == 1) std::cout << "one\n";
else std::cout << "several\n";      //> several
struct Goodbye { ~Goodbye() { std::cout << "destroyed\n"; } } goodbye;  //> destroyed
.q
nonsense
INPUT

# What cannot be linked harms nothing else.
echo 'Tensor absent(); Tensor made = (std::deque<std::string>(1), absent());' >unlinked.h
check <<'INPUT'
#include <deque>
#include <future>
std::async([] { return 4; }).get()  //> error: cling cannot link
int later();
int early() { return std::deque<double>(2).size() + later(); }
std::deque<double>(3).size()        //> 3
int later() { return 5; }
early()                             //> 7
.L unlinked.h
                                    //> error: absent()
.L none.so
                                    //> error: cannot load the library none.so
std::deque<std::string>(1)          //> {""}
INPUT

# What is pasted from a file.
check <<'INPUT'
int i = 1
    // A comment.

    - 5;
i                                   //> -4
auto copies = [=] { return i; };    //> error: non-local lambda
                                    //> name them
struct Two { Two(int n); ~Two(); int a, b; };
Two::Two(int n) : a{n}, b{n} {}
Two::~Two() {}
Two(6).b                            //> 6
template <class T> requires std::integral<T> int kind(T) { return 1; }
template <class T> requires std::floating_point<T> int kind(T) { return 2; }
template <> int kind<char>(char) { return 3; }
kind(1) * 100 + kind(1.0) * 10 + kind('c')  //> 123
int main() { std::cout << "in main\n"; }    //> main() runs it
main();                             //> in main
NoGradGuard no_grad;                //> lasts until the REPL ends
help(relu)
                                    //> Tensor relu(
INPUT

echo 'std::string first = "a"; std::string second = "b";' >two.h
check -DCOUNT=7 -I"$WORK" <<'INPUT'
#include <two.h>
first + second                      //> "ab"
COUNT                               //> 7
                                    //> error: the input ends in the middle of
f(
INPUT
expect_text "tensor([0, 1])" "$("$keen" repl 'arange(2)' </dev/null)"
expect_text 42 "$(printf '// Old line ends.\r#define N \\\r\n7\r\nN * 6' | "$keen" repl)"
KEEN_CLING=/none expect_failure "which KEEN_CLING names" "$keen" repl

[[ -e ${keen%/bin/keen}/lib/libkeen_images.so ]] || exit 0
check <<'INPUT'
#include <keen/images.h>
save_image(ones({4, 6}), "white.png");
vision::resize(load_image("white.png"), 2).sizes()  //> [3, 2, 3]
INPUT
