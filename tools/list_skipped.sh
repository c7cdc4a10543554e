#!/usr/bin/env bash
# Usage: list_skipped.sh BUILD_EVENTS_JSON
# Lists the cases that one `bazel test` skipped. Every summary of Bazel 7 shows them as passed.
set -euo pipefail
sed -n 's|.*"testResult":{"label":"\([^"]*\)".*"file://\([^"]*/test\.log\)".*|\1 \2|p' "$1" |
  sort | while read -r target uri; do
  sed -n "s|^\[  SKIPPED \] \(.*\) ([0-9]* ms)$|SKIPPED $target \1|p" "$(printf %b "${uri//%/\\x}")"
done | awk '{print} END {if (NR) print "Skipped test cases: " NR ". Their logs say why."}'
