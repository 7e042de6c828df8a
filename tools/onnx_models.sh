# shellcheck shell=bash

# Makes sure that the real ONNX models are in the cache, and prints their folder.
provide_onnx_models() {
  local folder python
  folder=$KEEN_CACHE/onnx-models-$(cat "$KEEN_ROOT"/tools/{onnx_models.py,env/models.txt} | cksum | cut -d' ' -f1)
  if [[ ! -e $folder/.complete ]]; then
    python=$(conda_env models)/bin/python || return
    say "fetching and exporting 550 MB of models into $folder"
    mkdir -p "$folder"
    locked "$folder.lock" "$python" -B "$KEEN_ROOT/tools/onnx_models.py" "$folder" >&2 ||
      fail "could not get the models from Hugging Face"
    touch "$folder/.complete"
  fi
  echo "$folder"
}
