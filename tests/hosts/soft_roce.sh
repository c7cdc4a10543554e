#!/usr/bin/env bash
# Usage (in the guest): soft_roce.sh UCX_PERFTEST
# Checks the guest itself: UCX's own benchmark must move its bytes over each Soft-RoCE device.
set -euo pipefail
messages=100 message_bytes=65536 mtu=4096

for i in 0 1; do
  counter=/sys/class/infiniband/rxe$i/ports/1/hw_counters/sent_pkts
  before=$(<"$counter")
  UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=rxe$i:1 \
    "$1" -l -t ucp_get -s $message_bytes -n $messages -w 1 -f
  sent=$(($(<"$counter") - before))
  echo "rxe$i sent $sent packets"
  ((sent >= messages * message_bytes / mtu))
done
