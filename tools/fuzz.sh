#!/bin/sh
# Usage: fuzz.sh DURATION [PATTERN]
# Runs each fuzz target of the current module whose name matches PATTERN.
set -eu
duration=$1
pattern=${2:-.}
target=

for package in $(go list ./...); do
	dir=$(go list -f '{{.Dir}}' "$package")
	for target in $(cat "$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' | grep -E -e "$pattern"); do
		echo "$target"
		# Coverage varies with the scheduler, so minimizing would take most of the time.
		go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$duration" -fuzzminimizetime 1x
	done
done
test -n "$target" || { echo "No fuzz target matches $pattern." >&2 && exit 1; }
