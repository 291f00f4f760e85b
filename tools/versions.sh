#!/bin/sh
# Usage: versions.sh ceilings|newest|fork
# Tries the module with the versions that its embedders have. It works on
# copies, and never changes go.mod.
set -eu
root=$PWD
module=$(go list -m)
core='./addrs ./renewal ./closer ./ephemeral ./ephemeraltest'
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A runtime that has the ceiling of every module in our graph imports all our
# public packages. It must build, with those versions unchanged.
ceilings() {
	go list -m all | awk 'NR == FNR { used[$1]; next } $1 in used { print $1, $2 }' - tools/ceilings.tsv >"$work/wanted"
	cd "$work"
	{
		printf 'module embedder\ngo 1.26.0\nreplace %s => %s\nrequire %s v0.0.0\n' "$module" "\"$root\"" "$module"
		sed 's/^/require /' wanted
	} >go.mod
	{
		echo 'package main'
		for package in $core ./provider; do echo "import _ \"$module/${package#./}\""; done
		echo 'func main() {}'
	} >main.go
	go build -mod=mod -o /dev/null .
	go list -mod=mod -m all >selected
	awk 'NR == FNR { ceiling[$1] = $2; next }
		$1 in ceiling && $2 != ceiling[$1] { print "tflease raises", $1, "from", ceiling[$1], "to", $2; raised = 1 }
		END { exit raised }' wanted selected
	echo "None of $(wc -l <wanted) ceilings is raised."
}

use_copy() {
	cp go.mod go.sum "$work"
	export GOFLAGS="${GOFLAGS:-} -modfile=$work/go.mod"
}

# shellcheck disable=SC2086 # $core is a list
case $1 in
ceilings) ceilings ;;
newest)
	use_copy
	go get -u -t $core ./provider
	go test $core ./provider
	;;
fork)
	use_copy
	go mod edit -replace github.com/hashicorp/hcl/v2=github.com/opentofu/hcl/v2@v2.20.2-0.20251021132045-587d123c2828
	go get -t $core
	go test $core
	;;
*) echo "Usage: $0 ceilings|newest|fork" >&2 && exit 2 ;;
esac
