#!/bin/sh
# Usage: demo.sh [DIRECTORY_OF_THE_PROGRAMS]
# Compresses and checksums programs of this machine through a private daemon, and charts its pool.
set -eu
[ $# = 0 ] || PATH=$(realpath "$1"):$PATH
work=$(mktemp -d)
export TPOOL_SOCKET="$work/socket"
daemon='' batch=''
# shellcheck disable=SC2086 # either may be empty
trap 'kill $batch $daemon 2>/dev/null || true; wait; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"

cat >tpoold.conf <<END
[daemon]
socket = $TPOOL_SOCKET
state_dir = $work/state
tick = 100ms
on_stop = cancel
log_level = warning

[pool]
min = 2
max = 10
trim_interval = 1s
END
tpoold -c tpoold.conf &
daemon=$!
until tpool status >/dev/null 2>&1; do
    kill -0 $daemon
    sleep 0.05
done

gauge() {
    awk -v name="tpoold_$1{" 'index($0, name) == 1 { print $2 }' sample
}

# Draws one line of the chart, and sets `workers`.
chart() {
    tpool metrics >sample
    workers=$(gauge workers)
    printf '  %2d workers %-10s %3d queued\n' "$workers" "$(printf "%${workers}s" | tr ' ' '#')" \
        "$(gauge jobs_queued)"
    sleep 0.5
}

find /usr/bin -type f -readable -size +40k -size -600k | head -n 150 >files
echo "Compressing $(wc -l <files) files with a pool of min 2 and max 10. A line is half a second."
chart
tpool map -c 'xz -c {} > {#}.xz && xz -dc {#}.xz | sha256sum' --keep-order <files >sums 2>report &
batch=$!
while kill -0 $batch 2>/dev/null || [ "$workers" -gt 3 ]; do
    chart
done
wait $batch || { cat report && exit 1; }
batch=''

while read -r file; do sha256sum <"$file"; done <files | cmp - sums
cat <<END
Every file unpacks to its original's checksum. The pool grew under load and trimmed itself.

Next, install it and run a job of your own:
  ./dev deb && sudo apt install ./build/tpoold.deb
  sudo adduser "\$USER" tpool     # and log in again
  tpool run uname -a
END
