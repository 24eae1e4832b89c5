# shellcheck shell=bash
# Boots the kernel that is unpacked in $TRIPLINE_OLD_KERNEL, emulated and with no network device.
. suites/lib/check.sh

# in_guest PTRACE_SCOPE USER_NAMESPACES: runs guest.sh there as an ordinary user, and prints what it does.
in_guest() {
  local image=$TMPDIR/image shared=$TMPDIR/shared module
  mkdir -p "$image"/{boot,dev,etc,home/dev,mnt,proc,run,sys,tmp,usr,var/tmp} "$shared"
  chmod 1777 "$image/tmp" "$image/var/tmp" "$shared"
  ln -s usr/{bin,sbin,lib,lib64} "$image"
  cp "$(command -v busybox)" suites/old-kernel/guest.sh suites/lib/check.sh "$image/boot"
  cp suites/old-kernel/init.sh "$image/init"
  strip -o "$image/boot/tripline" "$TRIPLINE"
  for module in virtio{,_ring,_pci,_pci_legacy_dev,_pci_modern_dev} netfs fscache 9p{,net,net_virtio}; do
    find "$TRIPLINE_OLD_KERNEL" -name "$module.ko" -exec cp {} "$image/boot" \;
  done
  cp -a /etc/{alternatives,ld.so.cache} "$image/etc"
  printf '%s\n' 'root:x:0:0::/:/bin/sh' 'dev:x:1000:1000::/home/dev:/bin/sh' > "$image/etc/passwd"
  (cd "$image" && find . | busybox cpio -o -H newc -R 0:0 2> /dev/null) > "$TMPDIR/initrd"

  qemu-system-x86_64 -accel tcg -m 1024 -nodefaults -nic none -display none -no-reboot \
    -kernel "$(echo "$TRIPLINE_OLD_KERNEL"/boot/vmlinuz-*)" -initrd "$TMPDIR/initrd" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests scope=$1 namespaces=$2" \
    -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap \
    -virtfs "local,path=$shared,mount_tag=shared,security_model=mapped-file" \
    -serial "file:$TMPDIR/console" -serial "file:$TMPDIR/output" < /dev/null
  cat "$TMPDIR/output"
  check 'the guest came to its end, with no failure' exits 0 'guest.sh exited with 0' cat "$TMPDIR/console"
}
