#!/usr/bin/env bash
# The clang-tidy step of tools/lint: checks sources, and the project headers that they include, on
# all cores. A source that passed is not checked again until something it depends on changes.
set -euo pipefail
prefix=$PWD/.tools/build
export state=$PWD/.tools/tidy

# clangd reads this file too.
write_compile_flags() {
  local libstdcxx=("$prefix"/lib/gcc/x86_64-conda-linux-gnu/*/include/c++)
  local python=("$prefix"/include/python3.*) nanobind=("$prefix"/lib/python3.*/site-packages/nanobind)
  printf '%s\n' -xc++ -std=c++20 -DNDEBUG -DPROTOBUF_USE_DLLS -I. -Iengine/include \
    --target=x86_64-conda-linux-gnu "--sysroot=$prefix/x86_64-conda-linux-gnu/sysroot" \
    "-stdlib++-isystem${libstdcxx[0]}" "-stdlib++-isystem${libstdcxx[0]}/x86_64-conda-linux-gnu" \
    "-isystem$prefix/include" "-isystem$prefix/targets/x86_64-linux/include" \
    "-isystem${python[0]}" "-isystem${nanobind[0]}/include" "-isystem$state/generated" \
    >"$state/flags.$$"
  mv "$state/flags.$$" compile_flags.txt
}

# Calls protoc itself, so that linting never waits for a running build.
generate_protobuf_headers() {
  local proto
  git ls-files --cached --others --exclude-standard '*.proto' | while read -r proto; do
    local header=$state/generated/${proto%.proto}.pb.h
    [[ ! -f $proto || ($header -nt $proto && $header -nt $prefix/pins.yml) ]] ||
      "$prefix/bin/protoc" -I. --cpp_out="$state/generated" "$proto"
  done
}

# Prints a hash of all that decides the verdict on the source $1.
fingerprint() {
  local inputs=(.clang-tidy compile_flags.txt environment.yml tools/lint-environment.yml) file
  # With no system include path, the preprocessor reads only our own files.
  for file in $(clang++-22 -xc++ -w -nostdinc -M -MG -I. -Iengine/include -I"$state/generated" \
    "$1" 2>/dev/null); do
    [[ ! -f $file ]] || inputs+=("$file")
  done
  sha256sum tools/tidy/run.sh tools/tidy/cuda_stubs/* "$1" "${inputs[@]}" | sha256sum | cut -d' ' -f1
}

check() {
  local pass output flags
  pass=$state/passed/$(fingerprint "$1")
  [[ ! -e $pass ]] || return 0
  mapfile -t flags <compile_flags.txt
  [[ $1 != *.cu ]] || flags+=(-xcuda --cuda-host-only -nocudalib -Wno-unknown-cuda-version
    --cuda-path=.tools/build/targets/x86_64-linux -isystem tools/tidy/cuda_stubs
    -isystem .tools/build/targets/x86_64-linux/include/cccl -include cache_hints.h)
  # Following every call into Abseil and GoogleTest takes the analyser up to a minute a file.
  flags+=(-Xclang -analyzer-config -Xclang mode=shallow)
  if output=$(clang-tidy --quiet "$1" -- "${flags[@]}" 2>&1); then
    touch "$pass"
  else
    echo "$output" >&2
    return 1
  fi
}

# shellcheck source=tools/environment.sh
source tools/environment.sh
ensure_environment "$prefix" environment.yml
mkdir -p "$state"/{generated,passed}
write_compile_flags
generate_protobuf_headers
export -f check fingerprint
# shellcheck disable=SC2016 # The inner shell expands $1.
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -euo pipefail -c 'check "$1"' check
