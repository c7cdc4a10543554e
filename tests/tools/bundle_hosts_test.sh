#!/usr/bin/env bash
# The bundle has all that the tests between two hosts need.
set -euo pipefail
tar xf tools/bundle/kvhaul-bundle.tar.gz -C "$TEST_TMPDIR"
cd "$TEST_TMPDIR/kvhaul-bundle"
tests/hosts/run_on_two_hosts.sh tests/hosts/links --gtest_filter='Interfaces.*' | tee log
grep -Eq '^\[ +(OK|SKIPPED) \]' log # A filter that selects nothing passes too.
