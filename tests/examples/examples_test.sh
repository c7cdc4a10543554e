#!/usr/bin/env bash
# Runs each example as it is, and checks that the README shows the first one verbatim.
set -euo pipefail

expect_last_line() {
  local output
  output=$("examples/$1")
  diff <(echo "$2") <(tail -n 1 <<<"$output")
}

expect_last_line hello_transfer "1310720 bytes arrived; the first is 42"
expect_last_line custom_layout "1920 bytes arrived; 0 values are wrong"
expect_last_line offload "37847040 bytes came back; 0 rows are wrong"

fence='```'
diff -u examples/hello_transfer.cc <(sed -n "/^${fence}cpp$/,/^$fence$/{/^$fence/!p}" README.md)
