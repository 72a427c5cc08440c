#!/bin/sh
# Usage: end-jobs --system|--user
# If that systemd is going down, has the runners in tpoold's units end their jobs, and waits for them.
[ "$(systemctl "$1" is-system-running)" = stopping ] || exit 0

runners=
for process in /proc/[0-9]*; do
    if [ -O "$process" ] && read -r name < "$process/comm" && [ "$name" = tpoold-runner ] &&
        grep -Eq '/tpoold(-jobs)?\.service(/|$)' "$process/cgroup"; then
        kill "${process#/proc/}" && runners="$runners $process"
    fi
done 2> /dev/null
for process in $runners; do
    while [ -e "$process" ]; do sleep 0.1; done
done
