#!/bin/sh
# Usage: conda.sh DIR NAME[=VERSION]...
# Installs into DIR those of the conda-forge packages that it lacks.
set -eu
dir=$1
shift

missing=
for package; do
	case $package in
	*=*) record="${package%=*}-${package#*=}-" ;;
	*) record="$package-[0-9]" ;;
	esac
	# shellcheck disable=SC2086 # the record is a pattern
	ls "$dir"/conda-meta/$record*.json >/dev/null 2>&1 || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! command -v micromamba >/dev/null; then
	echo "Missing from $dir:$missing" >&2
	echo "Install micromamba and run this again, or install them with conda:" >&2
	echo "  conda create -p $dir -c conda-forge$missing" >&2
	exit 1
fi
verb=create
[ ! -d "$dir/conda-meta" ] || verb=install
echo "Installing$missing"
micromamba "$verb" --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@"
