# shellcheck shell=bash
# usage: ./run lint [--fix] [--since COMMIT] [layers] [format] [shell] [python] [reference] [tidy]
#
# Checks the layers and the reference, and runs clang-format, shellcheck, ruff, mypy and clang-tidy.
#
#   --fix           lets clang-format and ruff rewrite the files, and writes docs/reference anew
#   --since COMMIT  gives clang-tidy only what has changed since, and what includes a changed header
#
# clang-tidy also skips a file if it has passed with the same text, headers and settings.

format_flags=(--dry-run --Werror)
fix=
since=
parts=()
while (($#)); do
  case $1 in
    --fix) format_flags=(-i) fix=--fix ;;
    --since)
      (($# > 1)) || fail "--since needs a commit"
      since=$2
      shift
      ;;
    layers | format | shell | python | reference | tidy) parts+=("$1") ;;
    *) fail "lint does not take \"$1\"; see ./run lint --help" ;;
  esac
  shift
done
((${#parts[@]})) || parts=(layers format shell python reference tidy)

cd "$KEEN_ROOT" || exit
linters=$(conda_env lint)/bin

# The project's files, committed or not, that match the patterns.
files() {
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

for part in "${parts[@]}"; do
  say "lint: $part"
  case $part in
    layers) bash tools/check_layers.sh "$KEEN_ROOT" ;;
    format) files '*.h' '*.cc' | xargs "$linters/clang-format" "${format_flags[@]}" ;;
    shell) files run .ci/run '*.sh' | xargs "$linters/shellcheck" --external-sources ;;
    python)
      if [[ -n $fix ]]; then "$linters/ruff" format --quiet; fi
      "$linters/ruff" check --quiet $fix && "$linters/ruff" format --quiet --diff &&
        "$linters/mypy" --python-executable "$(conda_env oracle)/bin/python" \
          -p tools -p tests.conformance -p bench.gpu -m bench.onnx_runtime -m bench.llama.compare \
          -m bench.ranks.compare -m bench.ranks.peer
      ;;
    reference) "$linters/python" -B tools/reference.py $fix ;;
    tidy)
      # shellcheck source=tools/tidy.sh
      source tools/tidy.sh
      tidy "$linters/clang-tidy" "$since"
      ;;
  esac || fail "lint: $part failed"
done
