#!/usr/bin/env bash
# Unpacks the bundle away from the build, and runs it as docs/development.md says.
set -euo pipefail
tar xf tools/bundle/kvhaul-bundle.tar.gz -C "$TEST_TMPDIR"
cd "$TEST_TMPDIR/kvhaul-bundle"
# The variables of this test must not reach the tests within it.
env -i bin/kvhaul bench --tokens 64 --requests 2
env -i tools/checksums/checksums --pages=1 | grep -F '400 rounds of 2 MiB'
env -i tools/checksums/checksums --pages=1 --heads=2 --row_words=64 --fp32 --from_order=HPD \
  --to_order=HDP | grep -F '400 rounds of 1 MiB'
(env -i tools/checksums/checksums --to_order=PPD 2>&1 || echo "status $?") |
  tr '\n' ' ' | grep -F 'each of P, H and D once, and may have L status 2'
env -i PATH="$PATH" TESTS=planner ./run-tests | grep -F 'Test binaries: 1 passed, 0 failed'
if env -i PATH="$PATH" TESTS=planner ./run-tests false; then
  echo "run-tests passed although its wrapper failed" >&2
  exit 1
fi
