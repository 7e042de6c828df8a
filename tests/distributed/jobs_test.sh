#!/usr/bin/env bash
# usage: jobs_test.sh MPIRUN PROGRAMS_FOLDER
# The tutorials on several ranks, and a checkpoint under other numbers of them.
# shellcheck source=tests/distributed/launching.sh
source "$(dirname "$0")/launching.sh"
# shellcheck source=tests/tools/banded_images.sh
source "$ROOT/tests/tools/banded_images.sh"

bin=$2
error_of() { "$@" "$bin/tutorials/data_parallel" | grep -o 'test error.*'; }
[[ $(error_of "${MPIRUN[@]}" -n 3) == "$(error_of)" ]] || failed "three ranks learn otherwise than one"

file=$WORK/run.safetensors
train=("$bin/fashion_mnist" --data "$WORK" --device cpu --epochs 12 --batch-size 7 --checkpoint "$file" --resume)
"${MPIRUN[@]}" -n 2 "${train[@]}" --save-every 1 >"$WORK/first" 2>&1 &
until grep -q 'epoch 2/' "$WORK/first" || ! kill -0 $! 2>/dev/null; do sleep 0.01; done
pkill -KILL -n -P $! || true
wait $! || true
expect_text "in each of 2 process(es)" "$(<"$WORK/first")"
output=$("${MPIRUN[@]}" -n 3 "${train[@]}" --compile)
expect_text "going on after step" "$output"
[[ $(grep -c 'test accuracy: 1.0000' <<<"$output") == 1 ]] || failed "$output"
expect_text "going on after step 108" "$("${train[@]}")"
expect_failure "--ranks needs a number" "$ROOT/run" train --ranks none
