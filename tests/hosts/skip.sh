# shellcheck shell=bash

# skip REASON: ends a Bazel test as one skipped case. It fails under KVHAUL_REQUIRE_HOSTS, and
# outside Bazel.
skip() {
  echo "Cannot run here: $1"
  [[ -z ${KVHAUL_REQUIRE_HOSTS:-} && -n ${XML_OUTPUT_FILE:-} ]] || exit 1
  echo "[  SKIPPED ] $1 (0 ms)" # As GoogleTest prints it, for tools/list_skipped.sh.
  cat >"$XML_OUTPUT_FILE" <<END
<testsuites><testsuite name="hosts" tests="1" skipped="1">
  <testcase classname="hosts" name="${TEST_TARGET##*:}" status="run" result="skipped" time="0">
    <skipped message="$1"/>
  </testcase>
</testsuite></testsuites>
END
  exit 0
}
