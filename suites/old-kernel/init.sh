#!/boot/busybox sh
# shellcheck shell=dash
# The guest's first process. The kernel hands it `scope` and `namespaces`.
: "${scope:?}" "${namespaces:?}"
/boot/busybox mkdir /boot/bin
/boot/busybox --install -s /boot/bin
export PATH=/boot/bin

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
# Each round loads those whose needs the last has met.
for _ in 1 2 3 4; do
  for module in /boot/*.ko; do insmod "$module" 2> /dev/null && rm "$module"; done
done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 usr /usr
# With no cache, as WSL mounts the disks of Windows.
mount -t 9p -o trans=virtio,cache=none shared /mnt
ip link set lo up
sysctl -qw "kernel.yama.ptrace_scope=$scope" "kernel.unprivileged_userns_clone=$namespaces"
chown dev /home/dev

stty -F /dev/ttyS1 raw
su dev -c "PATH=/usr/bin:/boot TRIPLINE_SANDBOX=/home/dev bash /boot/guest.sh $scope $namespaces" > /dev/ttyS1 2>&1
echo "guest.sh exited with $?"
poweroff -f
