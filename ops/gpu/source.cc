#include <keen/ops/gpu/source.h>

#include <fmt/ranges.h>
#include <keen/ops/gpu/prelude.h>

#include <algorithm>
#include <bit>
#include <vector>

namespace keen::detail::gpu {
namespace {

using Kind = Kernel::Kind;

constexpr char kScratch[] = R"(  SHARED i64 keen_scratch[3 * ((THREADS + WARP - 1) / WARP)];
  (void)keen_scratch;
)";

std::string stored_type(Dtype dtype) {
  if (dtype == kFloat32 || dtype == kFloat64) return dtype == kFloat32 ? "float" : "double";
  const bool is_signed = with_type(dtype, []<class T>(T) { return std::is_signed_v<T>; });
  return fmt::format("{}{}", is_signed ? 'i' : 'u', 8 * element_size(dtype));
}

std::string computed_type(Dtype dtype) { return stored_type(info(dtype).compute); }

/// The two macros' bodies, in `v`.
std::pair<std::string, std::string> conversions(Dtype dtype) {
  if (dtype == kBool) return {"((v) != 0)", "((u8)((v) != 0))"};
  if (dtype == kUInt64) return {"(v)", "KEEN_TO_UINT64(v)"};
  if (is_narrow_float(dtype))
    return {fmt::format("keen_from_{}(v)", info(dtype).name),
            fmt::format("keen_to_{}((float)(v))", info(dtype).name)};
  return {"(v)", fmt::format("(({}){}(v))", stored_type(dtype),
                             is_floating_point(dtype) ? "" : "KEEN_TO_INT64")};
}

const char* text_of(const Kernel::Parameter& parameter) {
  return std::bit_cast<const char*>(parameter.detail);
}

class Writer {
 public:
  void add(const Kernel::Parameter& parameter) {
    const auto& [kind, dtype, name, detail] = parameter;
    switch (kind) {
      case Kind::kConstant:
        return define(name, fmt::format(fmt::runtime(detail < 0 ? "({})" : "{}"), detail));
      case Kind::kText: return define(name, text_of(parameter));
      case Kind::kType: return add_type(name, info(dtype).compute);
      case Kind::kInclude: included_ += text_of(parameter); return;
      case Kind::kInput: return add_array(name, dtype, "const ");
      case Kind::kOutput: return add_array(name, dtype, "");
      case Kind::kSize: return take("Index", name);
      case Kind::kDivisor: return take("Divisor", name);
      case Kind::kNumber: return take(computed_type(dtype), name);
      case Kind::kStructure: return take(text_of(parameter), name);
      case Kind::kLayout:
        define(fmt::format("{}_capacity", name), std::to_string(detail));
        return take(fmt::format("Layout{}", detail), name);
      case Kind::kAlarm: open("volatile Alarm", "keen_alarm"); return take("Alarm", "keen_cause");
    }
  }

  std::string text(const Template& source) const {
    // Not every compiler drops shared memory that nothing uses.
    const bool reduces = std::ranges::any_of(
        std::array<std::string_view, 3>{included_, source.helpers, source.body},
        [](std::string_view part) { return part.find("REDUCE(") != std::string_view::npos; });
    return fmt::format("{}#ifdef LANES\n{}#endif\n{}{}\nKERNEL {}({}) {{\n{}{}{}}}\n", definitions_,
                       vectors_, included_, source.helpers, kernel_name(source),
                       fmt::join(signature_, ", "), reduces ? kScratch : "", openings_,
                       source.body);
  }

 private:
  void define(std::string_view name, std::string_view value) {
    definitions_ += fmt::format("#define {} {}\n", name, value);
  }
  void take(std::string_view type, std::string_view name) {
    signature_.push_back(fmt::format("const {} {}", type, name));
  }

  void open(std::string_view type, std::string_view name) {
    signature_.push_back(fmt::format("ARRAY({}, {})", type, name));
    openings_ += fmt::format("  OPEN_ARRAY({}, {})\n", type, name);
  }

  void add_type(const std::string& name, Dtype dtype) {
    const bool is_real = is_floating_point(dtype);
    definitions_ += fmt::format("typedef {} {};\n", stored_type(dtype), name);
    definitions_ += fmt::format("typedef {} {}_wrapping;\n", is_real ? name : "u64", name);
    define(name + "_IS_REAL", is_real ? "1" : "0");
    define(name + "_BYTES", std::to_string(element_size(dtype)));
    define(name + "_LOWEST", is_real ? "(-(" + name + ")KEEN_INFINITY)" : "KEEN_INT64_MIN");
    define(name + "_HIGHEST", is_real ? "((" + name + ")KEEN_INFINITY)" : "KEEN_INT64_MAX");
  }

  void add_array(const std::string& name, Dtype dtype, const std::string& qualifier) {
    const auto [decode, encode] = conversions(dtype);
    definitions_ += fmt::format("typedef {} {}_t;\n", stored_type(dtype), name);
    define(name + "_decode(v)", decode);
    define(name + "_encode(v)", encode);
    vectors_ += fmt::format(
        "typedef struct ALIGNED(LANES * {1} < 16 ? LANES * {1} : 16) {{ {0}_t lane[LANES]; }} "
        "{0}_vector;\n",
        name, element_size(dtype));
    open(qualifier + name + "_t", name);
  }

  std::string definitions_;
  std::string vectors_;
  std::string included_;
  std::vector<std::string> signature_;
  std::string openings_;
};

}  // namespace

std::string kernel_name(const Template& source) {
  return std::string("keen_") + source.name + "_kernel";
}

std::string write_source(const Template& source, std::span<const Kernel::Parameter> parameters,
                         const hardware::Properties& card, int threads, bool is_wide) {
  Writer writer;
  for (const Kernel::Parameter& parameter : parameters) writer.add(parameter);
  return fmt::format("#define THREADS {}\n#define WIDE {:d}\n{}\n{}", threads, is_wide,
                     prelude(card), writer.text(source));
}

}  // namespace keen::detail::gpu
