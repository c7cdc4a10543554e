#!/usr/bin/env bash
# Usage: sbatch --nodes=N examples/cluster/slurm.sh [TRACE] [ROUTER_FLAG...]
# The first half of the nodes each run a TP 4 prefill instance and a node agent, and the others a
# TP 2 decode instance; a single node runs all. An instance is one srun, which gives it its ranks.
#SBATCH --job-name=kvhaul-replay --exclusive --time=10
set -euo pipefail
# shellcheck source=examples/cluster/common.sh
source examples/cluster/common.sh
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
prefill_nodes=("${nodes[@]:0:(${#nodes[@]} + 1) / 2}")
decode_nodes=("${nodes[@]}")
((${#nodes[@]} == 1)) || decode_nodes=("${nodes[@]:${#prefill_nodes[@]}}")
port=${PORT:-7700}

# start NODE RANKS PROGRAM [ARG...]
start() {
  srun --overlap --overcommit --kill-on-bad-exit --nodes=1 --nodelist="$1" --ntasks="$2" "${@:3}" &
}
address() { scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+'; }

meet=$(address "${decode_nodes[0]}"):$port
workers=()
for node in "${prefill_nodes[@]}"; do
  host=$(address "$node")
  start "$node" 1 "${agent[@]}" --listen "$host:$((port + 1))"
  start "$node" 4 "${prefill[@]}" --name "prefill-$node" --router "$meet" \
    --leader "$host:$((port + 2))" --agent "$host:$((port + 1))"
  workers+=($!)
done
for node in "${decode_nodes[@]}"; do
  start "$node" 2 "${decode[@]}" --name "decode-$node" --router "$meet" \
    --listen "$(address "$node"):0"
  workers+=($!)
done
start "${decode_nodes[0]}" 1 "${router[@]}" --listen "$meet" \
  --instances $((${#prefill_nodes[@]} + ${#decode_nodes[@]})) "$@"
trap - EXIT # After a failure, Slurm ends the other steps with the job.
wait $!

# The workers go with the router, which leaves the node agents.
wait "${workers[@]}"
scancel --signal=TERM "$SLURM_JOB_ID"
wait
