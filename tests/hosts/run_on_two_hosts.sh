#!/usr/bin/env bash
# Usage (through namespace_test): run_on_two_hosts.sh PROGRAM [ARG...]
# Makes two hosts out of network namespaces, and runs a test on the one named decode.
set -euo pipefail
# shellcheck source=tests/hosts/skip.sh
source tests/hosts/skip.sh
export PATH=$PATH:/usr/sbin:/sbin

# Under a private /run the namespaces' names clash with nobody's, and vanish with this script.
if [[ $1 != --isolated ]]; then
  command -v ip >/dev/null || skip "iproute2 is not installed"
  command -v nft >/dev/null || skip "nftables is not installed"
  probe='mount -t tmpfs tmpfs /run && ip netns add probe &&
    tests/hosts/on_host.sh probe nft add table inet probe'
  for user in --map-root-user ""; do
    if unshare $user --mount --net sh -c "$probe"; then
      exec unshare $user --mount --net "$0" --isolated "$@"
    fi
  done
  skip "this user cannot make network namespaces with nftables"
fi
shift
mount -t tmpfs tmpfs /run
ip netns add prefill
ip netns add decode
for link in wire spare; do
  ip link add $link netns prefill type veth peer name $link netns decode
done

# configure HOST NUMBER
configure() {
  ip -netns "$1" address add "10.78.0.$2/24" dev wire
  ip -netns "$1" address add "10.78.1.$2/24" dev spare
  [[ ! -e /proc/net/if_inet6 ]] || ip -netns "$1" address add "fd78::$2/64" dev wire nodad
  for link in lo wire spare; do ip -netns "$1" link set "$link" up; done
}
configure prefill 1
configure decode 2
ip -netns decode route add default via 10.78.0.1

ip netns add container
ip link add inner netns prefill type veth peer name inner netns container
ip -netns prefill address add 172.17.0.1/24 dev inner
ip -netns container address add 172.17.0.2/24 dev inner
ip -netns prefill link set inner up
for link in lo inner; do ip -netns container link set $link up; done
ip -netns container route add default via 172.17.0.1
nsenter --net=/run/netns/prefill sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'

# UCX passes over an interface that is not yet running.
for host in prefill decode container; do
  timeout 20 sh -c "while ip -netns $host -o link show type veth | grep -qv 'state UP'; do
    sleep 0.1
  done"
done
KVHAUL_LINK=wire exec tests/hosts/on_host.sh decode "$@"
