#!/usr/bin/env bash
# Usage (through guest_test): run_in_guest.sh PROGRAM [ARG...]
# Runs a test in a QEMU guest with Soft-RoCE, in the same folder and with the same environment.
set -euo pipefail
# shellcheck source=tests/hosts/skip.sh
source tests/hosts/skip.sh
command -v qemu-system-x86_64 >/dev/null || skip "QEMU is not installed"
PATH=$PATH:/usr/sbin:/sbin command -v rdma >/dev/null || skip "iproute2 is not installed"
[[ -n ${KVHAUL_GUEST:-} ]] || skip "there is no guest; run tests/hosts/install_guest.sh"

# tcp serves UCX's connection manager. rxe takes the default of 7 retries to mean for ever.
export UCX_TLS=${UCX_TLS:-rc_verbs,ud_verbs,tcp} UCX_RC_RETRY_COUNT=${UCX_RC_RETRY_COUNT:-6}

job=$(mktemp -d "$TEST_TMPDIR/job.XXXXXX")
{
  export -p
  echo "export LD_PRELOAD=${PWD@Q}/tests/hosts/last_wqe_once.so"
  echo "export HOME=/run/tmp TMPDIR=/run/tmp TEST_TMPDIR=/run/tmp"
  echo "export XML_OUTPUT_FILE=/run/job/test.xml GTEST_OUTPUT=xml:/run/job/test.xml"
  echo "export TEST_PREMATURE_EXIT_FILE=/run/job/unfinished"
  echo "export TEST_SHARD_STATUS_FILE=/run/job/sharded GTEST_SHARD_STATUS_FILE=/run/job/sharded"
  # Through a pipe, so that the test does not take the serial console for a terminal.
  echo "set -o pipefail; cd ${PWD@Q} && ${*@Q} 2>&1 | cat"
} >"$job/script"

# Bazel's time limit ends a guest that hangs. Its second NUMA node has memory alone.
qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3328 -nodefaults -nic none -display none \
  -object memory-backend-ram,id=near,size=3072M -numa node,memdev=near,cpus=0-1 \
  -object memory-backend-ram,id=far,size=256M -numa node,memdev=far \
  -serial stdio -no-reboot -kernel "$KVHAUL_GUEST/vmlinuz" -initrd "$KVHAUL_GUEST/initrd" \
  -append "console=ttyS0 quiet panic=-1 mitigations=off numa_balancing=disable \
    maxcpus=1 tsc=reliable no5lvl init_on_alloc=0 preempt=none" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -virtfs "local,path=${job//,/,,},mount_tag=job,security_model=none" </dev/null | sed -u 's/\r$//'

[[ ! -f $job/test.xml ]] || cp "$job/test.xml" "$XML_OUTPUT_FILE"
[[ ! -f $job/sharded || -z ${TEST_SHARD_STATUS_FILE:-} ]] || touch "$TEST_SHARD_STATUS_FILE"
if [[ ! -s $job/status || -e $job/unfinished ]]; then
  echo "The guest or its test stopped before the end." >&2
  exit 1
fi
exit "$(<"$job/status")"
