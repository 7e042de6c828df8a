#!/usr/bin/env bash
# usage: tutorial_test.sh PROGRAM
# The main job on made-up data, in which the label of an image is the height of its one bright band.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"
program=$1

pixels() { head -c $(($1 * 56)) /dev/zero | tr '\0' "$2"; }
for label in {0..9}; do
  { pixels "$label" '\0' && pixels 1 '\377' && pixels $((13 - label)) '\0'; } >>"$WORK/ten_images"
done
{
  printf '\0\0\10\3\0\0\0\74\0\0\0\34\0\0\0\34'
  for _ in {1..6}; do cat "$WORK/ten_images"; done
} | tee "$WORK/train-images-idx3-ubyte" | gzip >"$WORK/t10k-images-idx3-ubyte.gz"
{
  printf '\0\0\10\1\0\0\0\74'
  for _ in {1..6}; do printf '\0\1\2\3\4\5\6\7\10\11'; done
} | tee "$WORK/train-labels-idx1-ubyte" | gzip >"$WORK/t10k-labels-idx1-ubyte.gz"

train() { "$program" --data "$WORK" --epochs 4 --batch-size 8 "$@" | sed 's/ *[0-9]* images\/s//'; }

output=$(train --seed 1 --threads 2)
[[ ${output##*$'\n'} == "test accuracy: 1.0000" ]] || failed "it did not learn: $output"
[[ $output != *$'\r'* ]] || failed "it drew a bar in a pipe"
expect_text "epoch 4/4  8/8  loss" "$output"
[[ $(train --seed 1 --threads 2) == "$output" ]] || failed "the same seed gave another result"
[[ $(train --seed 2 --threads 2) != "$output" ]] || failed "another seed gave the same result"

expect_failure "--lr" train --lr 0
expect_failure 'unknown device "gpu"' train --device gpu
truncate -s 1000 "$WORK/train-images-idx3-ubyte"
expect_failure "train-images-idx3-ubyte: the file is cut short" train
