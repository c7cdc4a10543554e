#!/usr/bin/env bash
# Tests tools/environment.sh on a machine with no conda client, against a stand-in for micromamba.
set -euo pipefail
script=$PWD/tools/environment.sh
cd "$TEST_TMPDIR"

mkdir path
for program in bash chmod cmp cp curl flock mkdir mv rm; do
  ln -s "$(command -v "$program")" path/
done
cat >stand-in <<'END'
#!/bin/sh
echo "$*" >>installs
mkdir "$6"
[ ! -e broken ]
END
: >installs

# ensure URL: runs ensure_environment with only the programs above on PATH.
ensure() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  PATH=$PWD/path KVHAUL_MICROMAMBA_URL=$1 \
    bash -c 'source "$0" && ensure_environment tools/env pins.yml' "$script" 2>errors
}
fail() {
  echo "FAILED: $1"
  cat errors
  exit 1
}
expect_installs() {
  [[ $(wc -l <installs) == "$1" ]] || fail "$2: expected $1 installs, got $(wc -l <installs)"
}
present=file://$PWD/stand-in
missing=file://$PWD/missing

echo "dependencies: [ucx 1]" >pins.yml
if ensure "$missing"; then fail "a failed fetch went unreported"; fi
grep -qF "Cannot fetch $missing" errors || fail "the error does not name the URL"
[[ ! -e tools/micromamba ]] || fail "a failed fetch left a client behind"

ensure "$present" || fail "first install"
[[ $(<installs) == "env create --quiet --yes --prefix tools/env --file pins.yml" ]] ||
  fail "the client was called as: $(<installs)"

touch pins.yml tools/env/old-package
ensure "$present" || fail "same pins"
expect_installs 1 "same pins"

echo "dependencies: [ucx 2]" >pins.yml
ensure "$missing" || fail "the client was fetched again"
expect_installs 2 "new pins"
[[ ! -e tools/env/old-package ]] || fail "new pins kept an old package"

echo "dependencies: [ucx 3]" >pins.yml
touch broken
if ensure "$present"; then fail "a failed install went unreported"; fi
rm broken
ensure "$present" || fail "install after a failed one"
expect_installs 4 "a failed install must start over"
