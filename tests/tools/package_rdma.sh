#!/usr/bin/env bash
# Usage (in the guest): package_rdma.sh PACKAGE
# The package must read over RDMA with the machine's rdma-core, which is older than the build's.
set -euo pipefail
tar xf "$1" -C "$TEST_TMPDIR"

read_directly() {
  local bench=("$TEST_TMPDIR/bin/kvhaul" bench --tokens 16 --requests 1 --path direct --json)
  "${bench[@]}" --role prefill --listen "$KVHAUL_RDMA_HOST:$1" &
  "${bench[@]}" --role decode --peer "$KVHAUL_RDMA_HOST:$1" | grep -F '"wire":"rdma"'
  wait $!
}

UCX_SOCKADDR_TLS_PRIORITY=rdmacm read_directly 7700
# As on a machine that has libibverbs but not librdmacm.
UCX_MODULES=^rdmacm read_directly 7701
