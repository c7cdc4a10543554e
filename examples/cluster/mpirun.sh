#!/usr/bin/env bash
# Usage: examples/cluster/mpirun.sh [TRACE] [ROUTER_FLAG...]
# Starts a TP 4 instance and a node agent on each of PREFILL_HOSTS, and a TP 2 instance on each of
# DECODE_HOSTS, with Open MPI. An instance is one mpirun, which gives it its ranks.
set -euo pipefail
# shellcheck source=examples/cluster/common.sh
source examples/cluster/common.sh
read -ra prefill_hosts <<<"${PREFILL_HOSTS:-127.0.0.1}"
read -ra decode_hosts <<<"${DECODE_HOSTS:-127.0.0.1}"
port=${PORT:-7700}
scratch=$(mktemp -d)
trap 'stop_jobs; rm -rf "$scratch"' EXIT

# start HOST RANKS PROGRAM [ARG...]
start() {
  # mpiruns that start together trip over one another in a shared session directory. timeout sets
  # no limit here: it only kills an mpirun that is told to stop and does not.
  timeout --foreground --kill-after=10 0 \
    mpirun --mca orte_tmpdir_base "$(mktemp -d -p "$scratch")" --bind-to none \
    --host "$1:$2" -n "$2" "${@:3}" </dev/null &
}

meet=${decode_hosts[0]}:$port
for host in "${prefill_hosts[@]}"; do
  start "$host" 1 "${agent[@]}" --listen "$host:$((port + 1))"
  start "$host" 4 "${prefill[@]}" --name "prefill-$host" --router "$meet" \
    --leader "$host:$((port + 2))" --agent "$host:$((port + 1))"
done
for host in "${decode_hosts[@]}"; do
  start "$host" 2 "${decode[@]}" --name "decode-$host" --router "$meet" --listen "$host:0"
done
start "${decode_hosts[0]}" 1 "${router[@]}" --listen "$meet" \
  --instances $((${#prefill_hosts[@]} + ${#decode_hosts[@]})) "$@"
wait $!
