#!/bin/sh
# Usage: layer-files.sh DIRECTORY. Lists a layer's sources. `./dev` has Meson ask again when a file
# comes or goes.
set -eu
cd "$(dirname "$0")"
find "$1" \( -path "$1/view" -o -path "$1/batch" \) -prune -o -name '*.c' ! -name main.c ! -name delegate.c -print | LC_ALL=C sort
