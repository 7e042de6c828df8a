# shellcheck shell=bash
# Provides Fashion-MNIST: Debian's package where there is apt, and else its publishers' files.

FASHION_MNIST_PACKAGED=/usr/share/datasets/fashion-mnist
FASHION_MNIST_URL=${KEEN_DATA_URL:-http://fashion-mnist.s3-website.eu-central-1.amazonaws.com}

# Each file, and the SHA-256 of what it holds once it is decompressed.
FASHION_MNIST_FILES=(
  train-images-idx3-ubyte.gz:c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  train-labels-idx1-ubyte.gz:bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  t10k-images-idx3-ubyte.gz:5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  t10k-labels-idx1-ubyte.gz:0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

has_fashion_mnist() {
  local entry
  for entry in "${FASHION_MNIST_FILES[@]}"; do [[ -f $1/${entry%:*} ]] || return 1; done
}

fetch() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --connect-timeout 30 --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --timeout 30 --output-document "$2" "$1"
  else
    fail "downloading needs curl or wget; or pass --data DIR"
  fi
}

# Fills a folder. A file gets its name only once it is whole and checked.
download_fashion_mnist() {
  local folder=$1 entry name partial
  mkdir -p "$folder"
  for entry in "${FASHION_MNIST_FILES[@]}"; do
    name=${entry%:*}
    partial=$folder/$name.partial
    [[ -f $folder/$name ]] && continue
    say "downloading $FASHION_MNIST_URL/$name"
    fetch "$FASHION_MNIST_URL/$name" "$partial" ||
      fail "could not download $name; if you have the files, pass --data DIR"
    if [[ $(gzip -dc <"$partial" 2>/dev/null | sha256sum) != "${entry#*:} "* ]]; then
      rm -f "$partial"
      fail "$FASHION_MNIST_URL/$name is not the published file: its checksum differs"
    fi
    mv "$partial" "$folder/$name"
  done
}

# Prints a folder that has the data.
provide_fashion_mnist() {
  local cached=$KEEN_CACHE/data/fashion-mnist
  if ! has_fashion_mnist "$FASHION_MNIST_PACKAGED" && ! has_fashion_mnist "$cached" && has_apt; then
    (apt_install dataset-fashion-mnist) || say "downloading the data instead"
  fi
  if has_fashion_mnist "$FASHION_MNIST_PACKAGED"; then
    echo "$FASHION_MNIST_PACKAGED"
  else
    locked "$cached.lock" download_fashion_mnist "$cached" && echo "$cached"
  fi
}
