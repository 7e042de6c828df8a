# shellcheck shell=bash
# usage: ./run fuzz [--seconds N] [TARGET...]
#
# Fuzzes the readers of files and the ops with libFuzzer, under AddressSanitizer and UBSan.
#
# Each target gets 600 seconds by default, and as many run at once as there are cores. The targets are safetensors,
# shards, npy, npz, gguf, idx, csv, einsum, tokenizer, keen, mlir, onnx, call and calls. Their logs, their findings and the
# inputs from which the next run goes on are in build/sanitize/fuzz. To see a finding again:
#
#   KEEN_FUZZ_TARGET=calls KEEN_FUZZ_VERBOSE=1 build/sanitize/bin/fuzzer FILE

seconds=600
if [[ ${1:-} == --seconds ]]; then
  [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || fail "--seconds needs a whole number above 0"
  seconds=$2
  shift 2
fi
conda_env fuzz >/dev/null
configure sanitize
build_targets fuzzer
mapfile -t targets < <("$BUILD/bin/fuzzer")
for target in "$@"; do
  [[ " ${targets[*]} " == *" $target "* ]] || fail "there is no target \"$target\"; there are ${targets[*]}"
done
(($# == 0)) || targets=("$@")

fuzz_one() {
  local folder=$BUILD/fuzz/$1 model lengths=(-max_len=16384 -len_control=100)
  [[ $1 != call ]] || lengths=(-max_len=24 -len_control=0)
  [[ $1 != calls ]] || lengths=(-max_len=288 -len_control=0)
  export KEEN_FUZZ_TARGET=$1 OMP_NUM_THREADS=1
  mkdir -p "$folder"/{corpus,seeds}
  KEEN_FUZZ_SEEDS=$folder/seeds "$BUILD/bin/fuzzer" >"$folder/log" 2>&1 || return
  if [[ $1 == onnx ]]; then
    # ONNX's own tests have the ops that Keen never writes, if ./run conformance has installed them.
    for model in "$(conda_prefix oracle)"/lib/python3.??/site-packages/onnx/backend/test/data/node/*/model.onnx; do
      [[ ! -f $model ]] || cp "$model" "$folder/seeds/$(basename "${model%/*}")"
    done
  fi
  "$BUILD/bin/fuzzer" "-max_total_time=$seconds" "${lengths[@]}" -timeout=25 -print_final_stats=1 \
    "-artifact_prefix=$folder/" "$folder/corpus" "$folder/seeds" >"$folder/log" 2>&1 || return
  say "$1: $(awk '$2 == "DONE" { print substr($1, 2), "runs,", $4, "features" }' "$folder/log"), no finding"
}

jobs=${KEEN_JOBS:-$(nproc)}
failures=$BUILD/fuzz.failed
rm -f "$failures"
for target in "${targets[@]}"; do
  while (($(jobs -rp | wc -l) >= jobs)); do wait -n; done
  { fuzz_one "$target" || echo "$target" >>"$failures"; } &
done
wait
[[ ! -e $failures ]] || fail "findings in $(xargs <"$failures"); see $BUILD/fuzz/*/log"
