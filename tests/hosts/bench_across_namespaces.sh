#!/usr/bin/env bash
# Usage (under namespace_test): bench_across_namespaces.sh KVHAUL
# Runs prefill and decode on a host each, and checks what crossed the link.
set -euo pipefail
kvhaul=$1

bench=(timeout --kill-after=5 120 "$kvhaul" bench --path staged --prefill "tp=2,memory=host"
  --decode "tp=1,page=64,format=vllm-hnd,memory=host" --tokens 1000 --requests 4)
report=$TEST_TMPDIR/report.json
fail() {
  echo "FAILED: $1"
  exit 1
}
field() { grep -oP "\"$1\":\s*\"?\K[\w.]+" "$report" || fail "the report has no $1"; }
expect() { [[ $(field "$1") == "$2" ]] || fail "$1 should be $2, not: $(field "$1")"; }

# run_bench PREFILL_HOST WIRE
run_bench() {
  tests/hosts/on_host.sh prefill "${bench[@]}" --role prefill --listen "$1:7700" &
  prefill=$!
  trap 'kill $prefill 2>/dev/null || true' EXIT
  "${bench[@]}" --role decode --peer 10.78.0.1:7700 --json | tee "$report" ||
    fail "decode exited with status $?"
  wait $prefill || fail "prefill exited with status $?"
  trap - EXIT
  expect requests 4
  expect failed 0
  expect mismatched_bytes 0
  expect wire "$2"
}

UCX_TLS=tcp run_bench 10.78.0.1 tcp
payload=$(field bytes)
crossed=$(</sys/class/net/wire/statistics/rx_bytes)
echo "The link carried $crossed bytes for a payload of $payload."
((payload > 0 && crossed >= payload)) || fail "the payload did not cross the link"

# As containers may be: listening everywhere, and with shared memory but no shared wake-up socket.
UCX_TLS=all run_bench 0.0.0.0 shm
