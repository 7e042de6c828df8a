#pragma once

// All of Keen, with std::cout and fmt::print.

#include <keen/autograd/grad.h>
#include <keen/autograd/gradcheck.h>
#include <keen/core/error.h>
#include <keen/core/format.h>
#include <keen/core/memory.h>
#include <keen/core/tensor.h>
#include <keen/device/cpu/isa.h>
#include <keen/device/stream.h>
#include <keen/device/threads.h>
#include <keen/dispatch/modes.h>
#include <keen/graph/graph.h>
#include <keen/io/idx.h>
#include <keen/io/print.h>
#include <keen/nn/data/mnist.h>
#include <keen/nn/data/pipeline.h>
#include <keen/nn/layers.h>
#include <keen/nn/module.h>
#include <keen/nn/optim/optimizer.h>
#include <keen/nn/optim/schedule.h>
#include <keen/ops/activations.h>
#include <keen/ops/convolution.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/indexing.h>
#include <keen/ops/losses.h>
#include <keen/ops/matmul.h>
#include <keen/ops/pooling.h>
#include <keen/ops/random.h>
#include <keen/ops/rearranging.h>
#include <keen/ops/reductions.h>
#include <keen/ops/softmax.h>
#include <keen/ops/splits.h>
#include <keen/ops/views.h>

#include <iostream>
