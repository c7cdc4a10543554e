#!/usr/bin/env bash
# Usage: pack.sh CONDA_PREFIX ARCHIVE OLD_VERBS [{program|test|file} SOURCE DESTINATION]...
set -euo pipefail
shopt -s extglob
prefix=$1 archive=$2 old_verbs=$3
shift 3
max_mib=45
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/kvhaul-bundle

# The target machine provides these, besides glibc and the driver. rdma-core must match its kernel
# and find its own providers; where it is missing, UCX leaves the RDMA modules unloaded.
left_out='^lib(nccl|ibverbs|rdmacm|mlx5|efa|nl-|nvidia-|cuda\.so)'

add_stripped() {
  mkdir -p "$(dirname "$root/$2")"
  "$prefix/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded -o "$root/$2" "$1"
  chmod 755 "$root/$2"
}

mkdir "$root"
touch "$root/tests.txt"
binaries=()
while (($#)); do
  kind=$1 source=$2 destination=$3
  shift 3
  if [[ $kind == file ]]; then
    install -D "$source" "$root/$destination"
    continue
  fi
  binaries+=("$source")
  add_stripped "$source" "$destination"
  lib=$(realpath --canonicalize-missing --relative-to="$(dirname "$root/$destination")" "$root/lib")
  # RPATH, unlike RUNPATH, wins over another UCX or Abseil on LD_LIBRARY_PATH.
  "$prefix/bin/patchelf" --force-rpath --set-rpath "\$ORIGIN/$lib" "$root/$destination"
  [[ $kind != test ]] || echo "$destination" >>"$root/tests.txt"
done

# The same transports as in the package. UCX loads them from ucx/ beside libucs, and conda's
# libraries already have $ORIGIN paths.
for module in "$prefix"/lib/ucx/libuc[mt]_!(*_gda).so.0; do
  binaries+=("$module")
  add_stripped "$module" "lib/ucx/${module##*/}"
done
ldd "${binaries[@]}" | awk '$2 == "=>" && $3 ~ /^\// {print $1, $3}' | while read -r name path; do
  [[ $path == "$prefix"/* && ! $name =~ $left_out ]] || continue
  [[ -e $root/lib/$name || -e $root/lib/ucx/$name ]] || add_stripped "$path" "lib/$name"
done
"$prefix/bin/python" tools/package/allow_old_verbs.py "$prefix" "$old_verbs" "$root/lib"
"$prefix/bin/python" tools/package/forget_prefix.py "$prefix" "$root"/lib/{,ucx/}*.so*

tar --create --gzip --file="$archive" --directory="$work" --sort=name --mtime=@0 --owner=0 \
  --group=0 --numeric-owner "${root##*/}"
if (($(stat --format=%s "$archive") > max_mib << 20)); then
  echo "The bundle is larger than $max_mib MiB: $(du -h "$archive")" >&2
  exit 1
fi
