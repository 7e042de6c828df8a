# shellcheck shell=bash
# The faults that ./run check-all faults plants, one at a time. tools/test_checks.sh has plant().

# Across the layers. A model chose these without seeing the tests.
plant 'a wrong lower bound of a minimum' core/dim.cc \
  '{std::min(a.low, b.low),' '{std::max(a.low, b.low),' core 'Dim.DecidesNo*'
plant 'a missed overlap of one element' core/geometry.cc \
  'reach += (size - 1) * stride;' 'reach = (size - 1) * stride;' ops 'Unfold.Refuses*'
plant 'trailing text after a device index' core/device.cc \
  ' && parsed.ptr == end' '' device 'Device.Parses*'
plant 'a peak reset to zero' device/caching_allocator.cc \
  'stats_.peak_bytes = stats_.bytes_in_use;' 'stats_.peak_bytes = 0;' cuda 'CudaMemory.Resets*'
plant 'a stream guard that assumes nesting' device/stream.cc \
  '*link = outer_;' 'detail::innermost_guard = outer_;' device 'Cpu/Streams.AreChosen*'
plant 'a disabled autocast that keeps the outer one' dispatch/modes.cc \
  'enabled ? dtype : kFloat32' 'enabled ? dtype : previous_' ops 'Autocast.Nests*'
plant 'an overlap check that ignores the dtype' dispatch/writes.cc \
  ' || destination.dtype != source.dtype' '' dispatch 'InPlace.RefusesAnOverlap'
plant 'a forgotten eps in the triplet loss' ops/distances.cc \
  'options.p, options.eps)' 'options.p)' ops 'TripletMarginLoss.*'
plant 'a zero as the least integer' ops/scattering.cc \
  'std::numeric_limits<T>::min()' 'T{0}' ops 'ScatterReduce.*'
plant 'a forgotten invert for an empty set' ops/searching.cc \
  'full_like(elements, invert, kBool)' 'full_like(elements, false, kBool)' ops 'Isin.*'
plant 'a difference of equal infinities' ops/cpu/scans.cc \
  'value == state ? 0 : ' '' ops 'Logcumsumexp.*'
plant 'label smoothing without class weights' ops/losses.cc \
  'weigh(op, log_probabilities, options.weight).mean(classes)' 'log_probabilities.mean(classes)' ops '*InEachDtype/cross_entropy*'
plant 'a window width from the dilation of the height' ops/gpu/pooling.cc \
  '(window.kernel.w - 1) * window.dilation.w' '(window.kernel.w - 1) * window.dilation.h' cuda 'CudaPooling.MaximaMatchFor*'
plant 'a sorted line taken as contiguous' ops/gpu/searching.cc \
  '.size("step", sorted.stride(-1))' '.size("step", int64_t{1})' cuda 'CudaSorting.Searches*'
plant 'two results of a function in one memory' autograd/function.cc \
  ' || std::ranges::any_of(results, shares)' '' autograd 'Function.KeepsValues*'
plant 'an input with no node of its own' autograd/jacobian.cc \
  '? x.view_as(x)' '? x' autograd 'Jacobian.TakesACaptured*'
plant 'a checkpoint that forgets its autocast' autograd/recomputation.cc \
  'autocast_(thread_state.autocast)' 'autocast_(kFloat32)' nn 'Autocast.IsTheSame*'
plant 'a key of hooks that only counts them' graph/compile.cc \
  'uint64_t{leaf.extras->hooks.back().number} << 32 | ' '' graph 'HostState.AHook*'
plant 'two returned results merged into one' graph/passes/common_subexpressions.cc \
  'Memory::kWritten | Memory::kReturned' 'Memory::kWritten' graph 'CommonSubexpressions.*'
plant 'a negative zero taken for zero' graph/passes/simplify.cc \
  ' && !std::signbit(found->second)' '' graph 'Simplify.*'
plant 'a default eps in a folded batch norm' graph/passes/fold_batch_norm.cc \
  'make_literal(op.eps,' 'make_literal(1e-5,' graph 'FoldBatchNorm.*'
plant 'a wrong overflow bound for float16 cells' io/csv/numbers.cc \
  'return 65520;' 'return 65536;' io 'Csv.KeepsEveryDigit*'
plant 'a lost leading minus in a size' io/graph/size_expression.cc \
  ') ? -product(depth)' ') ? product(depth)' graph 'GraphFiles.KeepEveryKind*'
plant 'a short header length in npy version 3' io/npy.cc \
  'version == 1 ? 2 : 4' 'version == 2 ? 4 : 2' io 'Numpy.Reads*'
plant 'an adapter that stays in training mode' nn/lora.cc \
  'lora.train(layer->is_training());' '' nn 'Lora.Starts*'
plant 'a mirrored even window of channels' nn/layers/normalization.cc \
  '{size_ / 2, (size_ - 1) / 2}' '{(size_ - 1) / 2, size_ / 2}' interop 'Twins.OfOneTensor'
plant 'a rank with no items in a mean' distributed/group.cc \
  'where(weight == 0, 0, wide * weight)' '(wide * weight)' distributed_2 'Ranks.Weight*'
plant 'a wrong ratio in the fallback crop' images/transforms.cc \
  'height * widest' 'height * narrowest' images 'RandomResizedCrop.Falls*'
plant 'a cached prompt with no token left to read' models/generate.cc \
  'prompt.end() - 1)' 'prompt.end())' models 'Generate.ReadsOnly*'
plant 'a forget gate with the wrong peephole' onnx/import/recurrent.cc \
  'gate(1, 2, states[1])' 'gate(1, 1, states[1])' onnx 'Import.GivesEachGate*'

# What only a GPU can get wrong.
plant 'a missing stream wait' device/card_queue.cc \
  'point.marker->hold(stream_);' '' cuda 'Cuda/Streams.Wait*'
plant 'a missing barrier' ops/gpu/arrays.cc \
  'BARRIER();' '' cuda 'CudaMemory.*Tiles'
plant 'a write past the end' ops/gpu/map.cc \
  'if (l < filled) y' 'if (l <= filled) y' cuda 'CudaDriver.GivesExact*'
plant 'a swapped leading dimension' ops/cuda/matmul.cc \
  'count == 1 ? length : between' 'count == 1 ? length : count' cuda '*Product*'
plant 'an early free' device/caching_allocator.cc \
  'Block block{memory, rounded(bytes), marks_of(state)}' 'Block block{memory, rounded(bytes), {}}' cuda 'Cuda/Streams.KeepMemory*'
