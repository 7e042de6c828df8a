#include <keen/ops/cpu/elementwise_loops.h>
#include <keen/ops/cpu/targets.h>
#include <keen/ops/primitives/elementwise.h>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/elementwise_loops_float32.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/formula_loop.h>
// clang-format on

#if HWY_ONCE
namespace keen::detail {

void install_float32_loops() { KEEN_FOR_ISA(install_loops<float>)(); }

}  // namespace keen::detail
#endif
