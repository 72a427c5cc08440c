#!/bin/sh
# Usage: check-includes.sh LAYER 'LOWER_LAYER...' SOURCE...
# Fails if a source, or its header, includes a layer other than its own and those named.
set -eu
layer=$1
allowed=$(echo "$1 $2" | tr ' ' '|')
shift 2
for source; do
    [ ! -e "${source%.c}.h" ] || set -- "$@" "${source%.c}.h"
done
if grep -Hn '^#include "' "$@" | grep -Ev "#include \"(${allowed%|})/" >&2; then
    echo "includes must point down: $layer may include only ${allowed%|}" >&2
    exit 1
fi
