#!/usr/bin/env bash
# Usage (in the guest): on_rdma_wire.sh PROGRAM [ARG...]
# Joins two new Soft-RoCE devices by veth, at 10.78.0.1 and .2, and runs the program on the second.
# A device that talks to itself makes no packets that could be lost.
set -euo pipefail
ip link add prefill address 02:00:00:00:00:01 type veth peer name decode address 02:00:00:00:00:02

add_end() {
  ip address add "$2/24" dev "$1"
  ip link set "$1" mtu 9000 up
  ip route add "$3" dev "$1" src "$2" table 1
  rdma link add "rxe_$1" type rxe netdev "$1"
}
add_end prefill 10.78.0.1 10.78.0.2
add_end decode 10.78.0.2 10.78.0.1

# Soft-RoCE knows only one network namespace. So both addresses are local, and would be reached
# over loopback unless this table came first.
ip rule add priority 2 iif lo table 1
ip rule add priority 3 table local
ip rule delete priority 0

UCX_NET_DEVICES=decode,rxe_decode:1 exec "$@"
