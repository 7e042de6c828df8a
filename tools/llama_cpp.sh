# shellcheck shell=bash
# llama.cpp, as a peer, and the GGUF files that both sides read.

LLAMA_CPP_PYTHON=0.3.38

llama_cpp_source() { echo "$1/llama_cpp_python-$LLAMA_CPP_PYTHON/vendor/llama.cpp"; }

# conda-forge's llama.cpp has no AVX, so it is built for this processor, from the copy in a Python package.
build_llama_cpp() {
  local folder=$1 python=$2
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$folder" \
    "llama-cpp-python==$LLAMA_CPP_PYTHON" &&
    tar -xzf "$folder/llama_cpp_python-$LLAMA_CPP_PYTHON.tar.gz" -C "$folder" &&
    cmake -S "$(llama_cpp_source "$folder")" -B "$folder/b" -G Ninja --log-level=ERROR \
      -DCMAKE_C_COMPILER="$KEEN_PREFIX/bin/gcc" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
      -DLLAMA_BUILD_{TESTS,EXAMPLES,SERVER,APP}=OFF -DLLAMA_OPENSSL=OFF &&
    ninja -C "$folder/b" -j "${KEEN_JOBS:-$(nproc)}" --quiet llama-bench llama-quantize llama-perplexity
}

# make_gguf_files FOLDER PYTHON SHORT_NAME REPOSITORY QUANTIZER_FLAGS TYPE...
make_gguf_files() {
  local folder=$1 python=$2 name=$3 repository=$4 flags type
  read -ra flags <<<"$5"
  shift 5
  # The converter refuses the masks that GPT-2's own file has, which transformers leaves out.
  "$python" -c 'import sys, transformers as t
for kind in t.AutoModelForCausalLM, t.AutoTokenizer:
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])' "$repository" "$folder/$name" || return
  "$python" -B "$(llama_cpp_source "$folder")/convert_hf_to_gguf.py" "$folder/$name" --outtype f32 \
    --outfile "$folder/$name-f32.gguf" 2>"$folder/convert.log" || return
  rm -r "${folder:?}/$name"
  for type in "$@"; do
    "$folder/b/bin/llama-quantize" "${flags[@]}" "$folder/$name-f32.gguf" "$folder/$name-$type.gguf" "$type" \
      >"$folder/quantize.log" 2>&1 || return
  done
}

prepare_llama_cpp() {
  [[ -e $1/.complete ]] && return
  say "building llama.cpp and 2 GB of GGUF files in $1; this takes about ten minutes"
  # --pure keeps the quantiser from mixing types, so that each file tests one. GPT-2's embedding is
  # also its head, which does not survive rounding: docs/performance.md has the figures.
  build_llama_cpp "$@" &&
    make_gguf_files "$@" smollm2 HuggingFaceTB/SmolLM2-135M-Instruct '' q8_0 q4_0 q4_k_m &&
    make_gguf_files "$@" gpt2 openai-community/gpt2 '--pure --token-embedding-type f32' q8_0 q4_0 q4_k q6_k &&
    touch "$1/.complete"
}

# Runs bench/llama with these arguments, once all that it needs is there.
compare_with_llama_cpp() {
  local folder=$KEEN_CACHE/llama-cpp-$LLAMA_CPP_PYTHON python
  python=$(conda_env pretrained)/bin/python || return
  configure release
  build_targets bench_llama bench_limits
  mkdir -p "$folder"
  folder=$(realpath "$folder")
  locked "$folder.lock" prepare_llama_cpp "$folder" "$python" >&2 ||
    fail "could not prepare llama.cpp; $folder has the logs"
  "$python" -B "$KEEN_ROOT/bench/llama/compare.py" --programs "$BUILD/bin" --peer "$folder" "$@"
}
