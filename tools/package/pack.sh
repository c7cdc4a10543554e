#!/usr/bin/env bash
# Usage: pack.sh CONDA_PREFIX ARCHIVE COMMAND LIBRARY OLD_VERBS, from the workspace's root.
set -euo pipefail
shopt -s extglob
prefix=$1 archive=$2 command=$3 library=$4 old_verbs=$5
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
private=$root/lib/kvhaul/lib

# The machine provides these, besides glibc. rdma-core must match its kernel and find its providers.
left_out='^lib(stdc\+\+|gcc_s|nccl|ibverbs|rdmacm|mlx5|efa|nl-|nvidia-|cuda\.so)'

# A process loads one library of each name, so ours get names that no other copy has.
renamings=() binaries=()
private_name() { echo "${1/.so/-kvhaul.so}"; }

add_binary() {
  install -D "$1" "$2"
  "$prefix/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded "$2"
  binaries+=("$2")
}

add_private() {
  local name=$1 source=$2 destination=$3 needed_as=$4
  add_binary "$source" "$destination"
  "$prefix/bin/patchelf" --set-soname "$(private_name "$name")" "$destination"
  renamings+=(--replace-needed "$name" "$needed_as")
}

add_binary "$command" "$root/bin/kvhaul"
# Structs may grow, so a program must not load another release than it was compiled for.
soname=libkvhaul.so.$(<VERSION)
add_binary "$library" "$root/lib/$soname"
"$prefix/bin/patchelf" --set-soname "$soname" "$root/lib/$soname"
ln -s "$soname" "$root/lib/libkvhaul.so"
# UCX opens its modules by file name, in ucx/ beside libucs, in any order. So they need each other by
# path. gda lets kernels drive a NIC, which ours do not.
modules=("$prefix"/lib/ucx/libuc[mt]_!(*_gda).so.0)
for module in "${modules[@]}"; do
  add_private "${module##*/}" "$module" "$private/ucx/${module##*/}" "\$ORIGIN/${module##*/}"
done
while read -r name path; do
  [[ $path == "$prefix"/* && ! $name =~ $left_out ]] || continue
  copy=$private/$(private_name "$name")
  [[ -e $copy || -e $private/ucx/$name ]] || add_private "$name" "$path" "$copy" "${copy##*/}"
done < <(ldd "$command" "$library" "${modules[@]}" | awk '$2 == "=>" && $3 ~ /^\// {print $1, $3}')
# Our libraries join a program's global symbols. Under their own names they would take other
# libraries' calls to OpenSSL or CUDA, and another UCX would take ours. UCX finds one function of
# each module by name, and absolute symbols only name versions.
"$prefix/bin/x86_64-conda-linux-gnu-nm" --dynamic --defined-only --without-symbol-versions \
  "$private"/{,ucx/}*.so* |
  awk 'NF == 3 && $2 != "A" && $3 != "ucs_module_global_init" {print $3, "kvhaul_" $3}' |
  sort -u >"$root/symbols"
for binary in "${binaries[@]}"; do
  "$prefix/bin/patchelf" --rename-dynamic-symbols "$root/symbols" "$binary"
  "$prefix/bin/patchelf" "${renamings[@]}" "$binary"
  "$prefix/bin/patchelf" --force-rpath --set-rpath \
    "\$ORIGIN/$(realpath --relative-to="${binary%/*}" "$private")" "$binary"
done
"$prefix/bin/python" tools/package/allow_old_verbs.py "$prefix" "$old_verbs" "$private"
"$prefix/bin/python" tools/package/forget_prefix.py "$prefix" "$private"/{,ucx/}*.so*
cat tools/package/ucx.conf "$prefix/etc/ucx/ucx.conf" |
  install -D -m 644 /dev/stdin "$root/lib/kvhaul/etc/ucx/ucx.conf"

install -D -m 644 -t "$root/include/kvhaul" engine/include/kvhaul/*.h
install -D -m 644 -t "$root/share/doc/kvhaul" LICENSE NOTICE
mkdir "$root/share/doc/kvhaul/licenses"
cp -r -t "$root/share/doc/kvhaul/licenses" "$prefix"/share/licenses/{cli11,cpp-httplib,cuda-cudart} \
  "$prefix"/share/licenses/{libabseil,libprotobuf,libzlib,nanobind,nlohmann_json,openssl} \
  "$prefix"/share/licenses/{prometheus-cpp,ucx}
install -D -m 644 -t "$root/lib/cmake/kvhaul" tools/package/*.cmake
install -D -m 644 -t "$root/lib/pkgconfig" tools/package/kvhaul.pc
sed -i "s/@VERSION@/$(<VERSION)/" "$root"/lib/{cmake/kvhaul,pkgconfig}/*

tar --create --gzip --file="$archive" --directory="$root" --sort=name --mtime=@1767225600 \
  --owner=0 --group=0 --numeric-owner bin include lib share
