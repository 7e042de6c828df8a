# shellcheck shell=bash
# What script.sh and repl.sh share: where Keen is, and files that are made again when what they are
# made of has changed.

# It is share/keen in an installation and in a build.
KEEN_ROOT=$(cd "${BASH_SOURCE[0]%/tools/launch/*}" && pwd)
PREFIX=${KEEN_ROOT%/share/keen}
# shellcheck source=tools/environment.sh
source "$KEEN_ROOT/tools/environment.sh"
# shellcheck source=cmake/settings.sh.in
source "$KEEN_ROOT/settings.sh"

# Sets ENTRY to the cache's folder for these words.
find_entry() {
  ENTRY=$(printf '%s\0' "$PREFIX" "$@" | sha256sum)
  ENTRY=$KEEN_CACHE/compiled/${ENTRY:0:32}
}

state_of() { xargs -d '\n' -a "$1" stat -L -c '%s %.9Y %.9Z' -- 2>/dev/null; }

is_fresh() { [[ -f $ENTRY/state && -e $ENTRY/$1 && $(state_of "$ENTRY/inputs") == "$(<"$ENTRY/state")" ]]; }

# Prints the files that a rule for make depends on, one a line.
inputs_in() {
  sed -E '1s/^[^:]*://; s/\\$//; s/([^\\]) +/\1\n/g; s/^ +//; s/\\([ #])/\1/g; s/\$\$/$/g' "$1" | grep .
}

remake() {
  local output=$1 input
  shift
  is_fresh "$output" && return
  rm -f "$ENTRY/state"
  touch "$ENTRY/started"
  "$@" "$ENTRY/partial" >"$ENTRY/inputs" </dev/null || return
  # A program that is running keeps its old file.
  mv "$ENTRY/partial" "$ENTRY/$output" || return
  while read -r input; do
    if [[ $input -nt $ENTRY/started && $input != "$KEEN_CACHE"/* ]]; then return; fi
  done <"$ENTRY/inputs"
  state_of "$ENTRY/inputs" >"$ENTRY/state" || rm "$ENTRY/state"
  find "$KEEN_CACHE/compiled" -mindepth 2 -maxdepth 2 -name used -mtime +30 -printf '%h\0' |
    xargs -0 rm -rf
}

# cached OUTPUT COMMAND...: makes sure that ENTRY has the file OUTPUT. The command gets one more
# argument, the file to write, and prints the files that it has read.
cached() {
  [[ -d $ENTRY ]] || mkdir -p "$ENTRY" || fail "cannot write to $KEEN_CACHE; KEEN_CACHE names another folder"
  : >"$ENTRY/used"
  is_fresh "$1" || locked "$ENTRY/lock" remake "$@"
}
