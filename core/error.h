#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace keen {

/// What went wrong, for code that handles an Error. Later releases may add kinds.
enum class ErrorKind : uint8_t {
  kShape,      ///< Sizes or ranks that do not fit together.
  kDtype,      ///< A dtype that the op does not take.
  kDevice,     ///< An unknown or unavailable device, or a mix of devices.
  kIndex,      ///< A dimension or an index out of range.
  kValue,      ///< Any other bad argument, an undefined tensor included.
  kAliasing,   ///< A write whose result would depend on how memory is shared.
  kAutograd,   ///< A gradient that cannot be computed.
  kTrace,      ///< Code that a graph could not replay faithfully.
  kFile,       ///< A missing, damaged or unsuitable file.
  kMemory,     ///< An allocation that failed.
  kCancelled,  ///< Work that its owner has called off.
};

class Error;

namespace detail {
/// What the frames that an error passes through know better than the one that threw it.
struct ErrorContext {
  std::string op;
  std::string place;
  std::string module_path;
  const void* module = nullptr;  ///< The outermost module that the error has left so far.
  /// It is that of earlier work on a stream, and not of the op that throws it.
  bool is_late = false;
};
const ErrorContext& context_of(const Error& error);
void set_context(Error& error, ErrorContext context);
}  // namespace detail

/// What Keen throws. what() reads "op: cause (file:line)", with the path of the module as well
/// where the error arose inside one.
class Error : public std::runtime_error {
 public:
  /// Finds the place by walking the stack, so no call pays for it until something throws.
  Error(ErrorKind kind, std::string op, std::string cause);

  const char* what() const noexcept override { return message_.c_str(); }
  ErrorKind kind() const noexcept { return kind_; }
  /// The function that the program called: "matmul".
  const std::string& op() const noexcept { return context_.op; }
  /// The message without the op and the place.
  const std::string& cause() const noexcept { return cause_; }
  /// "train.cc:41". Empty where the caller has no line tables; -g1 is enough to have them.
  const std::string& place() const noexcept { return context_.place; }
  /// "blocks.3.fc", or empty.
  const std::string& module_path() const noexcept { return context_.module_path; }

 private:
  friend const detail::ErrorContext& detail::context_of(const Error& error);
  friend void detail::set_context(Error& error, detail::ErrorContext context);

  ErrorKind kind_;
  std::string cause_;
  detail::ErrorContext context_;
  std::string message_;
};

}  // namespace keen
