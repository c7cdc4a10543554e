#!/usr/bin/env bash
# Usage (by --run_under): with_options.sh TEST [ARG...]
# A race in a child process, which the test may kill, must end that process at once.
TSAN_OPTIONS="halt_on_error=1 history_size=4 suppressions=$PWD/tools/sanitizers/tsan_suppressions.txt" \
  LSAN_OPTIONS="suppressions=$PWD/tools/sanitizers/lsan_suppressions.txt" exec "$@"
