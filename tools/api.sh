#!/bin/sh
# Usage: api.sh APIDIFF RELEASE check|record
# Fails on a change that breaks the API of the commit RELEASE, unless CHANGELOG.md
# names it as `package.Name`. check also fails if a public package differs from its
# record in api/, so that nothing is exported by accident; record remakes those.
set -eu
apidiff=$1
release=$2
export GOFLAGS=-trimpath GOOS=linux GOARCH=amd64 CGO_ENABLED=0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" api | tar -xf - -C "$work"

for record in "$work"/api/*.export; do
	package=$(basename "$record" .export)
	"$apidiff" -incompatible "$record" "$(go list -m)/$package" >"$work/breaks"
	while read -r line; do
		# A line is "- Name: what changed", and a method's name is (*Type).Method.
		name=$package.$(echo "$line" | sed 's/^- //; s/[:,].*//; s/[(*)]//g')
		grep -qF "\`$name\`" CHANGELOG.md || echo "CHANGELOG.md does not name \`$name\`: $line"
	done <"$work/breaks"
done >"$work/unnamed"
[ ! -s "$work/unnamed" ] || { cat "$work/unnamed"; exit 1; }

for package in $(go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -v /internal/); do
	record=api/${package##*/}.export
	if [ "$3" = record ]; then
		"$apidiff" -w "$record" "$package"
	elif [ ! -e "$record" ] || [ -n "$("$apidiff" "$record" "$package")" ]; then
		echo "$package differs from $record. If that is meant, run make record."
		exit 1
	fi
done
