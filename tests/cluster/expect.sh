# shellcheck shell=bash
# shellcheck source=tests/hosts/skip.sh
source tests/hosts/skip.sh
export BIN=.
output=$TEST_TMPDIR/output

fail() {
  echo "FAILED: $1"
  exit 1
}

# run PROGRAM [ARG...]: sets `status`, and keeps the output for `expect`.
run() {
  echo "== $*"
  status=0
  # Apart, or a log could land in the middle of a line.
  "$@" >"$output.out" 2>"$output.err" || status=$?
  cat "$output.err" "$output.out" | tee "$output"
}

# expect STATUS [PATTERN...]
expect() {
  ((status == $1)) || fail "the exit status is $status, not $1"
  for pattern in "${@:2}"; do
    grep -qE "$pattern" "$output" || fail "no line matches: $pattern"
  done
}
