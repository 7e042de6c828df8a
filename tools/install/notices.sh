# shellcheck shell=bash
# Finds the libraries that an installation or the bundle carries, and gathers their licences from the
# packages that they came in.

# Prints "NAME PATH" for each library but glibc's that the files load.
libraries_of() {
  local listing
  listing=$(ldd "$@") || fail "ldd cannot read $*"
  if grep 'not found' <<<"$listing" >&2; then fail "a library is missing"; fi
  sed -n 's/^\s*\(\S*\) => \(.*\) (0x.*/\1 \2/p' <<<"$listing" |
    grep -Ev '^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so' | sort -u -k1,1
}

# field_of RECORD NAME: a string at the top level of one of conda's records.
field_of() { grep -m1 -oP "^ {2,4}\"$2\": \"\K[^\"]*" "$1"; }

# notice_from_conda FOLDER FILE ENVIRONMENT: copies the texts, and prints a line for the index.
notice_from_conda() {
  local record name texts
  record=$(grep -lF "\"${2#"$3"/}\"" "$3"/conda-meta/*.json | head -1)
  [[ -n $record ]] || return
  name=$(field_of "$record" name)
  texts=$(field_of "$record" extracted_package_dir)/info/licenses
  # GCC's libraries install theirs.
  [[ $(field_of "$record" license) != *GCC-exception* ]] || texts=$3/share/licenses/libstdc++
  [[ -d $texts ]] && cp -rLT "$texts" "$1/$name" &&
    echo "$name $(field_of "$record" version): $(field_of "$record" license); $(field_of "$record" url)"
}

notice_from_debian() {
  local name
  # A package may know its file by /lib, which is a link to /usr/lib.
  name=$(dpkg-query --search "$2" 2>/dev/null || dpkg-query --search "${2#/usr}" 2>/dev/null) || return
  name=${name%%:*}
  install -D -m 644 "/usr/share/doc/$name/copyright" "$1/$name/copyright" &&
    dpkg-query --show --showformat "$name \${Version}: from the source package \${source:Package}\n" "$name"
}

# write_notices FOLDER FILE...: the files are those of other projects, where they are installed. Those
# whose licence cannot be found are named in a warning, and in UNKNOWN_LICENCES.
write_notices() {
  local folder=$1 file environment line lines=() text
  shift
  UNKNOWN_LICENCES=
  for file in "$@"; do
    file=$(realpath "$file")
    environment=$file
    while [[ -n $environment && ! -d $environment/conda-meta ]]; do environment=${environment%/*}; done
    if [[ -n $environment ]]; then
      line=$(notice_from_conda "$folder" "$file" "$environment") || line=
    else
      line=$(notice_from_debian "$folder" "$file") || line=
    fi
    [[ -n $line ]] || UNKNOWN_LICENCES+=" ${file##*/}"
    lines+=("${line:-${file##*/}: its licence was not found}")
  done
  [[ -z $UNKNOWN_LICENCES ]] || say "no package or conda cache has the licence of:$UNKNOWN_LICENCES"
  # The packages' notices refer to these without repeating them.
  for text in /usr/share/common-licenses/{Apache-2.0,GPL-2,GPL-3,LGPL-2.1,LGPL-3}; do
    if [[ -f $text ]]; then install -m 644 "$text" "$folder"; fi
  done
  {
    echo "Keen comes with these packages, each with a folder here. Their libraries may be stripped and have"
    echo "a new search path, and are otherwise unchanged. A conda package's info/recipe says where its source is."
    echo
    printf '%s\n' "${lines[@]}" | sort -u
  } >"$folder/README.txt"
}
