#!/usr/bin/env bash
# usage: tutorial_test.sh PROGRAM
# The main job on made-up data.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
# shellcheck source=tests/tools/banded_images.sh
source "$(dirname "$0")/banded_images.sh"
program=$1

train() { "$program" --data "$WORK" --epochs 4 --batch-size 8 "$@" | sed 's/ *[0-9]* images\/s//'; }

output=$(train --seed 1 --threads 2)
[[ ${output##*$'\n'} == "test accuracy: 1.0000" ]] || failed "it did not learn: $output"
[[ $output != *$'\r'* ]] || failed "it drew a bar in a pipe"
expect_text "epoch 4/4  8/8  loss" "$output"
expect_text "training loss" "$output"
[[ $output =~ "T-shirt"\ +[1-9][0-9]*(\ +0){9}$'\n' ]] || failed "there is no confusion matrix in: $output"
[[ $(train --seed 1 --threads 2) == "$output" ]] || failed "the same seed gave another result"
[[ $(train --seed 1 --threads 2 --compile) == "$output" ]] || failed "--compile gave another result"
[[ $(train --seed 2 --threads 2) != "$output" ]] || failed "another seed gave the same result"

expect_failure "--lr" train --lr 0
expect_failure 'unknown device "gpu"' train --device gpu
truncate -s 1000 "$WORK/train-images-idx3-ubyte"
expect_failure "train-images-idx3-ubyte: the file is cut short" train
