# shellcheck shell=bash
# A machine in QEMU, with Debian's own kernel and cgroup v2, for the scenario `qemu`.

GUESTS=$TOOLS/guests
GUEST_PACKAGES=(
  base-files base-passwd bash coreutils dash grep mount sed util-linux passwd login gzip libc-bin
  systemd systemd-sysv udev dbus cloud-init busybox-static
)

# The release's agents for both architectures, and all else that such a machine runs.
ensure_guests() {
  local arch binaries=()
  ensure_packages cpio e2fsprogs kmod qemu-system-arm qemu-system-x86
  build_binaries
  for arch in amd64 arm64; do
    once "$GUESTS/$arch" "${GUEST_PACKAGES[*]} $(cat "$LAB_CONFIG"/guest/* "$REPO/e2e/tools/etcd-$DEFAULT_ETCD_MINOR/go.mod")" \
      "Build a guest for $arch" build_guest "$arch"
  done
  stage "Write the release" "$REPO/hack/release" "$GUESTS/release" "${binaries[@]}"
}

# Packages are only unpacked, so no foreign program runs on the host. systemd's first boot does the rest.
# The guest has no curl.
build_guest() (
  local out=$GUESTS/$1 root=$GUESTS/$1/root mirror kernel
  mirror=$(debian_mirror)
  as_root rm -rf --one-file-system "$out"
  mkdir -p "$out"/initrd/{bin,dev,root,proc}
  as_root mmdebstrap --quiet --mode=root --variant=extract --architectures="$1" \
    --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr --include="${GUEST_PACKAGES[*]} linux-image-cloud-$1" \
    "$ROOTFS_SUITE" "$root" ${mirror:+"$mirror"} >&2
  as_root chown -R "$UID" "$root"
  cd "$out" || exit
  cp root/usr/share/base-passwd/passwd.master root/etc/passwd
  cp root/usr/share/base-passwd/group.master root/etc/group
  cp "$LAB_CONFIG/machine/etc/cloud/cloud.cfg.d/99-lab.cfg" root/etc/cloud/cloud.cfg.d
  mv root/boot/vmlinuz-* kernel
  kernel=$(basename root/lib/modules/*)
  depmod --basedir root "$kernel"
  cp root/bin/busybox initrd/bin
  install "$LAB_CONFIG/guest/init" initrd
  modprobe --dirname root --set-version "$kernel" --show-depends --all virtio_pci virtio_blk virtio_net ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "$module" initrd
    echo "${module##*/}" >>initrd/modules
  done
  (cd initrd && find . | cpio --quiet --create --format=newc) >initrd.cpio
  ensure_go
  GOARCH=$1 build_tool "etcd-$DEFAULT_ETCD_MINOR" "$out/root/opt/etcd/" tool
  mv root/opt/etcd/{server,etcd}
)

start_guest() {
  local arch port guest options=(-machine q35 -cpu max) console=ttyS0 program=x86_64
  arch=$(<"$MACHINE/emulated") port=$(<"$MACHINE/port") guest=$GUESTS/$arch
  [[ $arch == amd64 ]] || options=(-machine virt -cpu cortex-a72) console=ttyAMA0 program=aarch64
  if [[ ! -f $MACHINE/disk.img ]]; then
    cp -a --no-preserve=ownership "$guest/root/." "$MACHINE/root"
    # With no ID, systemd takes it for a first boot, and enables the units.
    rm "$MACHINE/disk/etc/machine-id"
    cp -r "$MACHINE/disk/." "$MACHINE/root"
    mkfs.ext4 -q -d "$MACHINE/root" "$MACHINE/disk.img" 3G >&2
  fi
  in_network ip -batch - <<<"tuntap add port$port mode tap"$'\n'"link set port$port up master $BRIDGE"
  start_in_network "$GROUP/monitor" "qemu-system-$program" "${options[@]}" -m 1024 -nodefaults -nographic -serial stdio \
    -kernel "$guest/kernel" -initrd "$guest/initrd.cpio" -drive "file=$MACHINE/disk.img,format=raw,if=virtio" \
    -netdev "tap,id=lab,ifname=port$port,script=no,downscript=no" \
    -device "virtio-net-pci,netdev=lab,romfile=,mac=$(mac_address "$port")" \
    -append "console=$console quiet net.ifnames=0 systemd.firstboot=off systemd.journald.forward_to_console=1 \
      systemd.mask=systemd-networkd-wait-online.service address=$(<"$MACHINE/addresses") gateway=$LAB_IPV4"
}
