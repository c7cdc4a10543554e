# shellcheck shell=bash disable=SC2034
# The commands that all launchers start, and the settings that they take from the environment.

bin=$(realpath "${BIN:-bazel-bin}")
token=${TOKEN_FILE:+--token-file=$TOKEN_FILE}
model=--model=${MODEL:-demo-gqa}
shared=("--max-tokens=${MAX_TOKENS:-1024}" ${token:+"$token"})

agent=("$bin/kvhaul" agent "$model" "--capacity=${CAPACITY:-256MiB}" ${token:+"$token"})
router=("$bin/examples/cluster/replay" router "${shared[@]}")
prefill=("$bin/examples/cluster/replay" prefill "$model" "${shared[@]}")
decode=("$bin/examples/cluster/replay" decode "$model" "${shared[@]}")

# Whatever a script has started in the background ends with it.
stop_jobs() {
  jobs -pr | xargs -r kill 2>/dev/null || true
  wait
}
trap stop_jobs EXIT
