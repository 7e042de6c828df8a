#!/usr/bin/env bash
# The download of the data, from a folder that stands in for its publishers.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

if ! command -v curl >/dev/null; then
  echo "skipped: fetching a file:// address needs curl"
  exit 77
fi
KEEN_ROOT=$ROOT KEEN_DATA_URL=file://$WORK/published
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
# shellcheck source=tools/fashion_mnist.sh
source "$ROOT/tools/fashion_mnist.sh"
checksum() { echo "$1" | sha256sum | cut -d' ' -f1; }
FASHION_MNIST_FILES=("first.gz:$(checksum one)" "second.gz:$(checksum two)")

mkdir "$WORK/published"
echo one | gzip >"$WORK/published/first.gz"
expect_failure "could not download second.gz" download_fashion_mnist "$WORK/cache"

echo other | gzip >"$WORK/published/second.gz"
expect_failure "second.gz is not the published file" download_fashion_mnist "$WORK/cache"
if has_fashion_mnist "$WORK/cache"; then failed "a wrong file was kept"; fi

# What has arrived is not fetched again.
rm "$WORK/published/first.gz"
echo two | gzip >"$WORK/published/second.gz"
download_fashion_mnist "$WORK/cache"
expect_text $'one\ntwo' "$(gzip -dc "$WORK/cache"/*)"
