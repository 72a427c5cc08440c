#!/bin/sh
# Usage: no-circles.sh LIBRARY. Fails if files of the libraries beside it call each other in a circle.
set -eu
nm -A -g -P "$(dirname "$1")"/*.a | awk '
    $3 == "T" { home[$2] = $1 }
    $3 == "U" { uses[$1, $2] }
    END { for (pair in uses) { split(pair, part, SUBSEP); if (part[2] in home) print part[1], home[part[2]] } }' |
    tsort >/dev/null
