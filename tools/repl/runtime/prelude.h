#pragma once

// What the REPL has loaded at the start.

#include <keen/distributed.h>
#include <keen/keen.h>

#if __has_include(<keen/images.h>)
#include <keen/images.h>
#endif
#if __has_include(<keen/models.h>)
#include <keen/models.h>
#endif
#if __has_include(<keen/onnx.h>)
#include <keen/onnx.h>
#endif

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "display.h"

extern "C" void keen_repl_start(void* cling, int errors, const char* prefix, const char* history);

using namespace keen;  // NOLINT(google-global-names-in-headers)

namespace keen_prompt {}
using namespace keen_prompt;  // NOLINT(google-global-names-in-headers)
