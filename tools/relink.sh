# shellcheck shell=bash
# Makes other libraries from BUILD's objects with some compiled anew, and runs BUILD's programs on
# those. That takes seconds where a build of its own would take minutes.

# relink FOLDER FLAGS SOURCE...
# Each SOURCE is a path in the project. A file at that path in FOLDER is compiled in its place.
relink() {
  local folder=$1 flags=$2 source library object command
  local -A links
  shift 2
  mkdir -p "$folder/lib"
  for source in "$@"; do
    library=keen
    [[ ! $source =~ ^(distributed|images|models|onnx)/ ]] || library=keen_${source%%/*}
    : "${links[$library]:=$(ninja -C "$BUILD" -t commands -s "lib/lib$library.so")}"
    object=CMakeFiles/$library.dir/$source.o
    command=$(ninja -C "$BUILD" -t commands -s "$object")
    [[ ! -f $folder/$source ]] || command=${command/"$KEEN_ROOT/$source"/"$folder/$source"}
    mkdir -p "$(dirname "$folder/$source")"
    echo "${command//"$object"/"$folder/$source.o"} $flags"
    links[$library]=${links[$library]/" $object"/" $folder/$source.o"}
  done >"$folder/commands"
  (cd "$BUILD" && xargs -d '\n' -n 1 -P "${KEEN_JOBS:-$(nproc)}" sh -c <"$folder/commands") || return
  for library in "${!links[@]}"; do
    command=${links[$library]/"-o lib/"/"$flags -o $folder/lib/"}
    (cd "$BUILD" && sh -c "${command/--dependency-file=CMakeFiles\/$library.dir/--dependency-file=$folder}") || return
  done
}

# on_relinked FOLDER COMMAND...
# Only COMMAND and its children see FOLDER's libraries in place of BUILD's.
on_relinked() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --map-root-user --mount bash -ec '
    for library in "$1"/lib/*.so; do mount --bind "$library" "$2/lib/${library##*/}"; done
    exec "${@:3}"' bash "$1" "$BUILD" "${@:2}"
}
