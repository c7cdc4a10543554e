#!/usr/bin/env bash
# Usage: ./bazelw run //examples/cluster:namespaces [-- [TRACE] [ROUTER_FLAG...]]
# Two prefill and two decode nodes, each a network namespace. One prefill node is killed halfway.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

# With a network and a /run of its own, this leaves the machine's alone, and nothing behind.
if [[ ${1:-} != --isolated ]]; then
  probe='mount -t tmpfs tmpfs /run && mount -t sysfs -o ro sysfs /sys && ip netns add probe &&
    ip link add type bridge && ip link add type veth'
  for user in --map-root-user ""; do
    if unshare $user --mount --net sh -c "$probe" 2>/dev/null; then
      exec unshare $user --mount --net "$0" --isolated "$@"
    fi
  done
  echo "This needs iproute2, and either root or unprivileged user namespaces." >&2
  exit 77
fi
shift
# shellcheck source=examples/cluster/common.sh
source examples/cluster/common.sh
mount -t tmpfs tmpfs /run
# Or the nodes would find that they share memory.
export UCX_TLS=tcp
decode+=(--staged)

ip link add switch up type bridge
nodes=(router prefill-1 prefill-2 decode-1 decode-2)
declare -A address
for i in "${!nodes[@]}"; do
  node=${nodes[i]}
  address[$node]=10.79.0.$((i + 1))
  ip netns add "$node"
  ip link add "$node" up master switch type veth peer name eth0 netns "$node"
  ip -netns "$node" address add "${address[$node]}/24" dev eth0
  for link in lo eth0; do ip -netns "$node" link set $link up; done
done
# UCX passes over an interface that is not yet running.
for node in "${nodes[@]}"; do
  timeout 20 sh -c "until ip -netns $node link show eth0 | grep -q 'state UP'; do sleep 0.1; done"
done

# on NODE PROGRAM [ARG...]: becomes the program. As `ip netns exec`, but also works in containers.
on() {
  exec nsenter --net="/run/netns/$1" unshare --mount \
    sh -c 'mount -t sysfs -o ro sysfs /sys && exec "$@"' sh "${@:2}"
}

meet=${address[router]}:7700
declare -A processes
for node in prefill-1 prefill-2; do
  on $node "${agent[@]}" --listen "${address[$node]}:7701" &
  processes[$node]=$!
  on $node "${prefill[@]}" --name $node --router "$meet" \
    --leader "${address[$node]}:7702" --agent "${address[$node]}:7701" &
  processes[$node]+=" $!"
done
for node in decode-1 decode-2; do
  on $node "${decode[@]}" --name $node --router "$meet" --listen "${address[$node]}:0" &
  processes[$node]=$!
done

victim=${VICTIM:-prefill-2}
read -ra victims <<<"${processes[$victim]}"
echo "Halfway through, $victim will be killed."
on router "${router[@]}" --listen "$meet" --instances 4 "${victims[@]/#/--kill=}" "$@" &
wait $! 2>/dev/null # Without the shell's own report of the killing.
