#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=tests/cluster/expect.sh
source tests/cluster/expect.sh
example=examples/cluster/namespaces

# Free lanes take turns, so the dead node's are sure to be given a request that they never serve.
run $example
((status != 77)) || skip "this user cannot make network namespaces with a bridge"
expect 0 'Halfway: killed' \
  '60 of 60 requests served, [1-9][0-9]* prefilled again, 0 wrong bytes' \
  'MB fetched over tcp' 'arrival to served( +[0-9.]+){3}'

trace=$TEST_TMPDIR/trace.jsonl
for i in {1..24}; do
  echo "{\"timestamp\": $((5000 + i * 20)), \"input_length\": $((i * i)), \"hash_ids\": [$i]}"
done >"$trace"
echo secret >"$TEST_TMPDIR/token"
VICTIM=decode-1 MODEL=demo-hybrid MAX_TOKENS=200 TOKEN_FILE=$TEST_TMPDIR/token run $example "$trace"
expect 0 'Halfway: killed' '24 of 24 requests served, [1-9][0-9]* prefilled again, 0 wrong bytes'

echo '{"timestamp": 6000}' >>"$trace"
run $example "$trace"
expect 2 'trace.jsonl:25 needs'
