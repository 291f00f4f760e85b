#!/bin/sh
# Usage: api.sh APIDIFF check|record
# Compares each public package with its record in api/, and fails on an
# incompatible change. record then takes in what has been added.
set -eu
apidiff=$1
export GOFLAGS=-trimpath GOOS=linux GOARCH=amd64 CGO_ENABLED=0

broken=
packages=$(go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -v /internal/)
for record in api/*.export; do
	[ -e "$record" ] || continue
	changes=$("$apidiff" -incompatible "$record" "$(go list -m)/$(basename "$record" .export)")
	[ -z "$changes" ] || { printf '%s:\n%s\n' "$record" "$changes"; broken=yes; }
done
[ -z "$broken" ] || exit 1

for package in $packages; do
	record=api/${package##*/}.export
	if [ "$2" = record ]; then
		"$apidiff" -w "$record" "$package"
	elif [ ! -e "$record" ] || [ -n "$("$apidiff" "$record" "$package")" ]; then
		echo "$package has names that $record lacks. They are kept for good: if that is meant, run make record."
		exit 1
	fi
done
