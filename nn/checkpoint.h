#pragma once

#include <keen/io/state_dict.h>
#include <keen/ops/generator.h>

#include <functional>
#include <string>
#include <vector>

namespace keen {

/// All that a run needs to go on from where it stopped, in one safetensors file:
///
///   Checkpoint state("run.safetensors", {{"net", net}, {"opt", opt}, {"epoch", epoch}});
///
/// It holds references, which must outlive it. default_generator() is always included.
class Checkpoint {
 public:
  /// A name, which has no dot, and a number, a string, a Tensor, a Generator, or any object with
  /// `StateDict state_dict()` and `load_state_dict(const StateDict&)`. If that has
  /// `check_state_dict(const StateDict&)` too, it is asked before anything is loaded.
  class Entry {
   public:
    template <class T>
      requires requires(T& object) { object.load_state_dict(object.state_dict()); }
    Entry(std::string name, T& object)
        : name_(std::move(name)),
          get_([&object] { return object.state_dict(); }),
          set_([&object](const StateDict& state) { object.load_state_dict(state); }) {
      if constexpr (requires { object.check_state_dict(object.state_dict()); })
        check_ = [&object](const StateDict& state) { object.check_state_dict(state); };
    }

    template <class T>
      requires(std::is_arithmetic_v<T> && !std::is_const_v<T>)
    Entry(std::string name, T& number) : name_(std::move(name)) {
      get_ = [&number] { return state_of(static_cast<Stored<T>>(number)); };
      set_ = [&number](const StateDict& state) { number = read<T>(state); };
      check_ = [](const StateDict& state) { read<T>(state); };
    }

    Entry(std::string name, std::string& text);
    /// A defined tensor keeps its identity and its shape. An undefined one takes what was saved.
    Entry(std::string name, Tensor& tensor);
    Entry(std::string name, const Generator& generator);
    Entry(std::string name, const Generator&&) = delete;

   private:
    friend Checkpoint;

    /// An unsigned number of 64 bits is stored by its bits.
    template <class T>
    using Stored = std::conditional_t<std::is_unsigned_v<T> && sizeof(T) == 8, int64_t, T>;

    static StateDict state_of(Scalar number);
    static Scalar number_in(const StateDict& state, bool is_whole);
    template <class T>
    static T read(const StateDict& state) {
      const Scalar number = number_in(state, std::is_integral_v<T>);
      return static_cast<T>(detail::checked_number<Stored<T>>("resume", number));
    }

    std::string name_;
    std::function<StateDict()> get_;
    std::function<void(const StateDict&)> set_;
    std::function<void(const StateDict&)> check_;
  };

  /// It touches no file until save() or resume().
  Checkpoint(std::string path, std::initializer_list<Entry> entries);
  Checkpoint(const Checkpoint& other);
  Checkpoint& operator=(const Checkpoint& other);
  ~Checkpoint();

  /// Throws if the name is empty, has a dot or a comma, or is taken.
  void add(Entry entry);
  const std::string& path() const { return path_; }

  /// Replaces the file all at once, and makes its folder if there is none. Whatever happens to the
  /// process or the disk meanwhile, the path holds the last checkpoint or this one.
  void save() const;
  /// Loads every entry, or returns false if there is no file. If the file does not fit the entries,
  /// it throws, and nothing has changed.
  bool resume() const;

 private:
  void check(const StateDict& file) const;

  std::string path_;
  std::vector<Entry> entries_;
};

}  // namespace keen
