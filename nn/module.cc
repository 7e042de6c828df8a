#include <keen/nn/module.h>

#include <cxxabi.h>
#include <keen/core/fail.h>
#include <keen/core/storage.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/traversal.h>
#include <keen/ops/packed.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <set>

namespace keen {
namespace detail {
namespace {

constinit thread_local int clone_depth = 0;

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return name != nullptr ? name.get() : type.name();
}

std::vector<nn::NamedTensor> collect(const nn::Module& module,
                                     Traversal::Callback<Tensor> Traversal::* kind) {
  note_use(module);
  std::vector<nn::NamedTensor> found;
  std::set<const Header*> seen;
  Traversal traversal;
  traversal.*kind = [&](const std::string& path, const Tensor& tensor) {
    if (seen.insert(&header_of(tensor)).second) found.push_back({path, tensor});
  };
  traversal.run(module);
  return found;
}

std::vector<Tensor> without_names(const std::vector<nn::NamedTensor>& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const nn::NamedTensor& entry : named) tensors.push_back(entry.value);
  return tensors;
}

void check_cloning() {
  if (clone_depth > 0) return;
  fail(ErrorKind::kValue, "Module",
       "a copy of a module would share its weights; move it, pass it by reference or use "
       "nn::clone()");
}

}  // namespace

std::string MemberVisitor::key_of(std::string_view name) {
  if (name.starts_with("this->")) name.remove_prefix(name.find('>') + 1);
  return std::string(name.substr(name.rfind(':') + 1));
}

std::string short_name_of(const std::type_info& type) {
  std::string name = name_of(type);
  const size_t bracket = std::min(name.find('<'), name.size());
  const std::string arguments = name.substr(bracket);
  name.resize(bracket);
  // Keen's layers for 1, 2 and 3 dimensions are one template.
  if (name.starts_with("keen::") && arguments.size() == 3) name += {arguments[1], 'd'};
  return name.substr(name.rfind(':') + 1);
}

void throw_missing_macro(const std::type_info& derived, const std::type_info& base) {
  fail(ErrorKind::kValue, "KEEN_MODULE",
       "{} derives from {} and must list its members, the inherited ones too, in a KEEN_MODULE of "
       "its own",
       name_of(derived), name_of(base));
}

void add_to_path(Error& error, const nn::Module& module) {
  ErrorContext context = context_of(error);
  const void* inner = std::exchange(context.module, &module);
  Traversal traversal;
  traversal.on_module = [&](const std::string& path, const nn::Module& member) {
    if (&member != inner) return;
    context.module_path = context.module_path.empty() ? path : path + "." + context.module_path;
  };
  try {
    if (inner != nullptr) traversal.run(module);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
  set_context(error, std::move(context));
}

void check_whole(const std::type_info& whole, const std::type_info& copied) {
  if (whole == copied) return;
  fail(ErrorKind::kValue, "clone", "the module is a {}, but was passed as a {}", name_of(whole),
       name_of(copied));
}

CloneScope::CloneScope() { ++clone_depth; }
CloneScope::~CloneScope() { --clone_depth; }

void give_memory(const Tensor& member, const Tensor& value) {
  if (member.grad().defined()) member.mutable_grad() = Tensor();
  if (value.is_quantized()) member.requires_grad_(false);
  replace_data(member, value);
}

void unshare_tensors(nn::Module& module) {
  std::map<const Header*, Tensor> copies;
  Traversal traversal;
  traversal.on_parameter = traversal.on_buffer = [&](const std::string& /*path*/, Tensor& tensor) {
    Tensor& copy = copies[&header_of(tensor)];
    if (!copy.defined())
      copy = clone_as_packed(tensor.detach()).requires_grad_(tensor.requires_grad());
    tensor = copy;
  };
  traversal.run(module);
}

}  // namespace detail

namespace nn {

Module::Module(const Module& other) : training_(other.training_) { detail::check_cloning(); }

Module& Module::operator=(const Module& other) {
  if (this != &other) detail::check_cloning();
  training_ = other.training_;
  return *this;
}

void Module::visit_members(detail::MemberVisitor& /*visitor*/) { detail::check_macro(*this); }

std::vector<NamedTensor> Module::named_parameters() const {
  return detail::collect(*this, &detail::Traversal::on_parameter);
}

std::vector<NamedTensor> Module::named_buffers() const {
  return detail::collect(*this, &detail::Traversal::on_buffer);
}

std::vector<Tensor> Module::parameters() const { return detail::without_names(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return detail::without_names(named_buffers()); }

std::vector<NamedModule> Module::named_modules() {
  std::vector<NamedModule> found{{"", this}};
  detail::Traversal traversal;
  traversal.on_module = [&](const std::string& path, Module& module) {
    found.push_back({path, &module});
  };
  traversal.run(*this);
  return found;
}

void Module::to(const TensorOptions& options) {
  if (options.dtype && !is_floating_point(*options.dtype)) {
    detail::fail(ErrorKind::kDtype, "to", "a module's dtype must be floating-point, not {}",
                 *options.dtype);
  }
  const NoGradGuard no_grad;
  std::vector<std::pair<Tensor, Tensor>> changes;
  const auto plan = [&](const Tensor& tensor) {
    Tensor moved = detail::converted_as_packed(
        tensor, {.dtype = tensor.is_floating_point() ? options.dtype : std::nullopt,
                 .device = options.device});
    if (!moved.is_same(tensor)) changes.emplace_back(tensor, std::move(moved));
  };
  for (const Tensor& parameter : parameters()) {
    plan(parameter);
    if (parameter.grad().defined()) plan(parameter.grad());
  }
  for (const Tensor& buffer : buffers()) plan(buffer);
  if (!changes.empty()) detail::refuse_in_trace("to", "move the module before it");
  for (const auto& [tensor, moved] : changes) detail::replace_data(tensor, moved);
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.mutable_grad() = Tensor();
}

void Module::requires_grad_(bool requires_grad) const {
  for (const Tensor& parameter : parameters()) {
    if (!requires_grad) parameter.mutable_grad() = Tensor();
    if (parameter.is_floating_point() && !parameter.is_quantized())
      parameter.requires_grad_(requires_grad);
  }
}

void Module::train(bool training) {
  training_ = training;
  detail::Traversal traversal;
  traversal.on_module = [&](const std::string& /*path*/, Module& module) {
    module.training_ = training;
  };
  traversal.run(*this);
}

}  // namespace nn
}  // namespace keen
