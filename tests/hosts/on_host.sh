#!/usr/bin/env bash
# Usage (under namespace_test): on_host.sh HOST PROGRAM [ARG...]
# As `ip netns exec`, which cannot be nested where a sandbox has made /sys read-only.
exec nsenter --net="/run/netns/$1" unshare --mount \
  sh -c 'mount -t sysfs -o ro sysfs /sys && exec "$@"' sh "${@:2}"
