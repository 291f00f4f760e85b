#!/bin/sh
# Usage: released.sh COMMIT
# Runs a release's examples and script tests against the code of this checkout.
# tools/released.patch changes the assertions of results that were wrong, takes the
# upgrade steps of CHANGELOG.md, and mends races in the tests.
set -eu
release=$1
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/old" "$work/new"
git archive "$release" | tar -xf - -C "$work/old"
git ls-files -coz --exclude-standard | tar -cf - --null --ignore-failed-read -T - | tar -xf - -C "$work/new"
cd "$work/old"
git apply "$root/tools/released.patch"

# The examples are a module of their own, which stands for a user's program.
# provider's example is left out, because it needs that package's test helpers.
for package in addrs renewal closer ephemeral ephemeraltest; do
	mkdir "examples/$package"
	cp "$package/example_test.go" "examples/$package"
done
rm -r examples/docs_test.go examples/bench
go -C examples mod edit -replace github.com/tflease/tflease="$work/new"
go -C examples test -mod=mod -trimpath ./...

command=$work/new/cmd/tflease
rm -r "$command"/*_test.go "$command/testdata"
cd cmd/tflease
cp -R testdata script_test.go job_test.go probe_test.go programs_test.go check_test.go closing_linux_test.go tree_linux_test.go "$command"
go -C "$command" test .
