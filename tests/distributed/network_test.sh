#!/usr/bin/env bash
# usage: network_test.sh MPIRUN PROGRAMS_FOLDER [FASHION_MNIST_FOLDER]
# Two network namespaces stand for two machines. One link is mpirun's, and the ranks talk TCP over another.
# With the real data, the main job must reach 0.91 in spite of a killed rank and a cut link.
# shellcheck source=tests/distributed/launching.sh
source "$(dirname "$0")/launching.sh"
# shellcheck source=tests/tools/banded_images.sh
source "$ROOT/tests/tools/banded_images.sh"

bin=$2
here=keen$$a there=keen$$b
{ ip netns add $here && unshare --uts true; } 2>/dev/null || skip "network namespaces need root, and iproute2"
# shellcheck disable=SC2317,SC2329 # The trap calls it.
clean_up() {
  for space in $here $there; do
    ip netns pids "$space" | xargs -r kill -KILL || true
    ip netns delete "$space"
  done
  rm -rf "$WORK"
}
trap clean_up EXIT
ip netns add $there
for link in 1 2; do
  ip -n $here link add "link$link" type veth peer name "link$link" netns $there
  ip -n $here address add "10.0.$link.1/24" dev "link$link"
  ip -n $there address add "10.0.$link.2/24" dev "link$link"
done
for space in $here $there; do
  for link in lo link1 link2; do ip -n "$space" link set "$link" up; done
done

# It stands for ssh.
cat >"$WORK/agent" <<SCRIPT
#!/bin/bash
shift
exec ip netns exec $there unshare --uts bash -c "hostname there; \$*"
SCRIPT
chmod +x "$WORK/agent"
export OMP_NUM_THREADS=1
launch=(ip netns exec "$here" "${MPIRUN[@]}" -n 2 --host "localhost,10.0.1.2" --mca plm_rsh_agent "$WORK/agent"
  --mca oob_tcp_if_include link1 --mca pml ob1 --mca btl "self,tcp" --mca btl_tcp_if_include link2)

bytes_sent() { ip netns exec $there cat /sys/class/net/link2/statistics/tx_bytes; }
KEEN_TEST_RANKS=2 "${launch[@]}" "$bin/distributed_test" --gtest_brief=1
(($(bytes_sent) > 100000)) || failed "the ranks did not use the link"

train=("$bin/fashion_mnist" --device cpu --checkpoint "$WORK/run.safetensors" --resume)
if (($# > 2)); then
  train+=(--data "$3" --save-every 20)
else
  train+=(--data "$WORK" --epochs 40 --batch-size 7 --save-every 2)
fi

# expect_end_after TEXT COMMAND...: runs the command once the job has made some progress.
expect_end_after() {
  local status=0
  : >"$WORK/output"
  KEEN_TIMEOUT=4 timeout -k 5 200 "${launch[@]}" "${train[@]}" >"$WORK/output" 2>&1 &
  until grep -q '^epoch' "$WORK/output" || ! kill -0 $! 2>/dev/null; do sleep 0.01; done
  "${@:2}"
  SECONDS=0
  wait $! || status=$?
  ((status != 0 && status != 124)) || failed "after ${*:2} it ended with $status: $(<"$WORK/output")"
  expect_text "$1" "$(tr -d '\0' <"$WORK/output")"
  echo "${*:2}: the job ended $SECONDS s later"
}

# shellcheck disable=SC2317,SC2329 # It is passed as a command.
kill_far_rank() { pgrep -x fashion_mnist | grep -Fxf <(ip netns pids $there) | xargs kill -KILL; }
expect_end_after "rank 1 with PID" kill_far_rank
expect_end_after "does not answer" ip -n $there link set link2 down
ip -n $there link set link2 up
"${launch[@]}" "${train[@]}" >"$WORK/output"
expect_text "going on after step" "$(<"$WORK/output")"
grep 'going on\|test accuracy' "$WORK/output"
awk '/^test accuracy: / { accuracy = $3 } END { exit accuracy < 0.91 }' "$WORK/output" || failed "that is below 0.91"
