#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=tests/cluster/expect.sh
source tests/cluster/expect.sh
mpirun --version 2>/dev/null | grep 'Open MPI' || skip "Open MPI is not installed"
# In the namespace every user is root.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HOME=$TEST_TMPDIR

run examples/cluster/mpirun --requests 12
expect 0 '12 of 12 requests served, .* 0 wrong bytes' 'arrival to served( +[0-9.]+){3}'

# An instance that never comes leaves requests unserved, and mpirun passes the failure on.
run mpirun -n 1 examples/cluster/replay router --listen 127.0.0.1:0 --give-up-ms 1
expect 1 '\<0 of 60 requests served'
