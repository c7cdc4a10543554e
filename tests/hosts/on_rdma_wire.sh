#!/usr/bin/env bash
# Usage (in the guest): on_rdma_wire.sh PROGRAM [ARG...]
# Joins two new Soft-RoCE devices by veth, at 10.78.0.1 and .2, and runs the program on the second.
# A device that talks to itself makes no packets that could be lost.
# Another pair has only IPv6, at fd78::1 and ::2.
set -euo pipefail
ip link add prefill address 02:00:00:00:00:01 type veth peer name decode address 02:00:00:00:00:02
ip link add prefill6 type veth peer name decode6
# An address cannot be used while the kernel looks for duplicates.
echo 0 | tee /proc/sys/net/ipv6/conf/{prefill6,decode6}/accept_dad >/dev/null

add_end() {
  ip address add "$2" dev "$1"
  ip link set "$1" mtu 9000 up
  ip route add "$3" dev "$1" src "${2%/*}" table 1
  rdma link add "rxe_$1" type rxe netdev "$1"
}
add_end prefill 10.78.0.1/24 10.78.0.2
add_end decode 10.78.0.2/24 10.78.0.1
add_end prefill6 fd78::1/64 fd78::2
add_end decode6 fd78::2/64 fd78::1

# Soft-RoCE knows only one network namespace. So both addresses are local, and would be reached
# over loopback unless this table came first.
for family in -4 -6; do
  ip $family rule add priority 2 iif lo table 1
  ip $family rule add priority 3 table local
  ip $family rule delete priority 0
done

UCX_NET_DEVICES=decode,rxe_decode:1 exec "$@"
