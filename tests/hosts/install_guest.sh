#!/usr/bin/env bash
# Builds the guest of guest_test in .tools/guest from Debian 12's Linux 6.12 and busybox. The
# Soft-RoCE of its default kernel never lets UCX free a queue pair.
# Installs nothing on this machine. Needs cpio, kmod and up-to-date apt lists.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
guest=$(realpath "$here/../..")/.tools/guest
modules=(virtio_pci 9pnet_virtio 9p crc32_generic dummy veth ib_uverbs rdma_ucm rdma_rxe)
PATH=$PATH:/usr/sbin:/sbin

recipe=$(cat "$0" "$here/guest_init.sh" | sha256sum)
[[ ! -f $guest/recipe || $(<"$guest/recipe") != "$recipe" ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
kernel=$(apt-cache depends linux-image-6.12-amd64 | awk '$1 == "Depends:" {print $2}') || true
if [[ -z $kernel ]]; then
  echo "apt does not know Debian's linux-image-6.12-amd64. Run apt-get update on Debian 12." >&2
  exit 1
fi
echo "Unpacking $kernel into $guest" >&2
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$kernel" busybox-static
for package in *.deb; do dpkg-deb --extract "$package" debian; done

version=$(ls debian/lib/modules)
depmod --basedir "$work/debian" "$version"
mkdir -p initrd/{host,modules} guest
modprobe --config /dev/null --dirname "$work/debian" --set-version "$version" --show-depends \
  --all "${modules[@]}" | awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r module; do
  name=$(basename "$module" .xz)
  debian/bin/busybox xzcat "$module" >"initrd/modules/$name"
  echo "$name" >>initrd/modules/order
done
cp debian/bin/busybox initrd/
install "$here/guest_init.sh" initrd/init

(cd initrd && find . | cpio --create --format=newc --quiet) >guest/initrd
cp "debian/boot/vmlinuz-$version" guest/vmlinuz
echo "$recipe" >guest/recipe
mkdir -p "${guest%/*}"
rm -rf "$guest"
mv guest "$guest"
