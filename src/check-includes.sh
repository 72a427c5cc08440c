#!/bin/sh
# Usage: check-includes.sh SRC LAYER [LOWER_LAYER...]
# Fails if a file of LAYER includes a layer other than itself and those named.
set -eu
cd "$1"
layer=$2
shift
allowed=$(printf '%s|' "$@")
if grep -n '^#include "' "$layer"/*.[ch] | grep -Ev "#include \"(${allowed%|})/" >&2; then
    echo "includes must point down: $layer may include only $*" >&2
    exit 1
fi
