#!/bin/sh
# Usage: after-install.sh PREFIX
# After root installs where systemd looks, this makes `systemctl start tpoold` work at once.
set -eu
if [ -n "${DESTDIR:-}" ] || [ "$(id -u)" != 0 ] || [ ! -d /run/systemd/system ]; then
    exit 0
fi
case $1 in
/usr | /usr/local)
    systemd-sysusers "$1/lib/sysusers.d/tpoold.conf"
    systemctl daemon-reload
    [ -e /etc/tpoold.conf ] || cp "$1/share/doc/tpoold/tpoold.conf" /etc/tpoold.conf
    ;;
esac
