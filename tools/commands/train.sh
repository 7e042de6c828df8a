# shellcheck shell=bash
# usage: ./run train [flags]
#
# Trains a convolutional network on Fashion-MNIST, and prints its test accuracy.
#
#   --epochs N      passes over the training images (3)
#   --batch-size N  images in a step (128)
#   --lr RATE       the peak of the learning rate (0.003)
#   --seed N        for the first weights and the order of the images (0)
#   --limit N       uses only the first N images of each set, for a quick check
#   --threads N     CPU threads of each rank (its share of the cores)
#   --ranks N       processes that share each batch, under mpirun, which it installs (1)
#   --device NAME   where to train (the fastest there is); opencl installs PoCL if there is no platform
#   --precision P   f32, or bf16 or f16 for mixed precision (f32)
#   --compile       replays a trace of the step, with the same results
#   --export FILE   saves the trained network as a graph, in .keen, .mlir or .onnx
#   --data DIR      the folder with the four IDX files, gzipped or not (installed or downloaded)
#
#   --checkpoint FILE  saves the run there after each epoch, now and then between, and on Ctrl-C
#   --save-every N     steps between those saves (200)
#   --resume [FILE]    goes on from the checkpoint, or starts afresh if there is none yet
#   --logdir DIR       writes the loss, the rate and the weights there for TensorBoard

# shellcheck source=tools/fashion_mnist.sh
source "$KEEN_ROOT/tools/fashion_mnist.sh"

take_ranks "$@"
set -- "${ARGUMENTS[@]}"
needs_data=true
targets=(fashion_mnist)
for argument in "$@"; do
  [[ $argument == --data || $argument == --data=* ]] && needs_data=false
  [[ $argument == *.onnx ]] && targets+=(keen_onnx)
done
if $needs_data; then
  folder=$(provide_fashion_mnist)
  set -- --data "$folder" "$@"
fi
provide_opencl_if_asked "$@"
configure release
build_targets "${targets[@]}"
exec "${LAUNCHER[@]}" "$BUILD/bin/fashion_mnist" "$@"
