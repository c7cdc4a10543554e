#!/usr/bin/env bash
# Usage (through namespace_test): bench_across_namespaces.sh KVHAUL
# Runs prefill and decode as two hosts joined by one veth link, and checks what crossed it.
set -euo pipefail
# shellcheck source=tests/hosts/skip.sh
source tests/hosts/skip.sh
PATH=$PATH:/usr/sbin:/sbin
kvhaul=$1

# Under a private /run the namespaces' names clash with nobody's, and vanish with this script.
if [[ ${2:-} != --isolated ]]; then
  command -v ip >/dev/null || skip "iproute2 is not installed"
  probe='mount -t tmpfs tmpfs /run && ip netns add probe && ip netns exec probe true'
  for user in --map-root-user ""; do
    if unshare $user --mount --net sh -c "$probe"; then
      exec unshare $user --mount --net "$0" "$kvhaul" --isolated
    fi
  done
  skip "this user cannot make network namespaces"
fi
mount -t tmpfs tmpfs /run
ip netns add prefill
ip netns add decode
ip link add wire netns prefill type veth peer name wire netns decode
ip -netns prefill address add 10.78.0.1/24 dev wire
ip -netns decode address add 10.78.0.2/24 dev wire
for host in prefill decode; do
  ip -netns $host link set lo up
  ip -netns $host link set wire up
done

# UCX passes over an interface that is not yet running.
for host in prefill decode; do
  timeout 20 sh -c "until ip -netns $host link show wire | grep -q 'state UP'; do sleep 0.1; done"
done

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
  ip netns exec prefill "${bench[@]}" --role prefill --listen "$1:7700" &
  prefill=$!
  trap 'kill $prefill 2>/dev/null || true' EXIT
  ip netns exec decode "${bench[@]}" --role decode --peer 10.78.0.1:7700 --json | tee "$report" ||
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
crossed=$(ip netns exec decode cat /sys/class/net/wire/statistics/rx_bytes)
echo "The link carried $crossed bytes for a payload of $payload."
((payload > 0 && crossed >= payload)) || fail "the payload did not cross the link"

# As containers may be: listening everywhere, and with shared memory but no shared wake-up socket.
UCX_TLS=all run_bench 0.0.0.0 shm
