#!/busybox sh
# shellcheck shell=dash
# The guest's first process. It mounts the host's files read-only, adds two Soft-RoCE devices and
# runs the script that run_in_guest.sh left in /run/job, the one folder that both can write.
set -e
trap '/busybox poweroff -f' EXIT
/busybox mkdir /bin
/busybox --install -s /bin
export PATH=/bin:/usr/bin:/sbin:/usr/sbin

while read -r module; do insmod "/modules/$module"; done </modules/order
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs tmpfs /host/run
mkdir /host/dev/shm /host/run/job /host/run/tmp
mount -t tmpfs tmpfs /host/dev/shm
mount -t 9p -o "$options" job /host/run/job
ln -s /proc/self/fd /host/dev/fd

# Faulting in each staging ring by small pages would take most of a test's time.
echo always >/host/sys/kernel/mm/transparent_hugepage/shmem_enabled

hostname localhost
ip link set lo up
for i in 0 1; do
  ip link add "net$i" type dummy
  ip address add "10.77.$i.1/24" dev "net$i"
  ip link set "net$i" mtu 9000 up
  chroot /host rdma link add "rxe$i" type rxe netdev "net$i"
done

# Only now: QEMU can crash a kernel that patches its own code while another CPU runs it.
echo 1 >/host/sys/devices/system/cpu/cpu1/online

ulimit -l unlimited
status=0
chroot /host bash /run/job/script </host/dev/null || status=$?
echo "$status" >/host/run/job/status
sync
