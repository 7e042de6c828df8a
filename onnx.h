#pragma once

// ONNX files, out and in. This is the library keen::onnx, which keen.h leaves out so that Keen
// itself needs neither ONNX nor protobuf.

#include <keen/onnx/export.h>
#include <keen/onnx/import.h>
#include <keen/onnx/translation.h>
