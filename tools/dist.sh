#!/bin/sh
# Usage: dist.sh DIR
# Builds an archive with static builds of tflease and its provider for each system,
# and their checksums. TARGETS, as in TARGETS=linux/amd64, picks the systems.
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
version=$(git describe --tags --always --dirty)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -f "$out"/tflease_*.tar.gz

for target in ${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
	name=tflease_${version}_${target%/*}_${target#*/}
	mkdir "$work/$name"
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} \
		go build -buildvcs=true -trimpath -ldflags '-s -w' -o "$work/$name/" ./cmd/...
	cp -R LICENSE README.md CHANGELOG.md docs "$work/$name"
	tar -C "$work" -czf "$out/$name.tar.gz" "$name"
done

cd "$out"
if command -v sha256sum >/dev/null; then sum=sha256sum; else sum='shasum -a 256'; fi
$sum tflease_*.tar.gz | tee SHA256SUMS
