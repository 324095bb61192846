# shellcheck shell=bash
# The Debian root file system. Machines boot from it, and the lab takes from it the programs whose
# packages would start a service on the host.

ROOTFS=$CAPI_ETCD_CACHE/rootfs
ROOTFS_SUITE=bookworm
ROOTFS_PACKAGES=(
  systemd systemd-sysv dbus cloud-init sudo curl ca-certificates e2fsprogs iproute2 procps
  containerd runc iptables conntrack kmod
  systemd-container haproxy bind9 nftables
)

ensure_rootfs() {
  once "$ROOTFS" "$ROOTFS_SUITE ${ROOTFS_PACKAGES[*]}" "Build the machines' root file system" build_rootfs
}

# On a host that has no Debian source it prints nothing, and mmdebstrap picks its own default.
debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -nE '/^https?:/p' | sed -n 1p
}

build_rootfs() {
  local mirror
  mirror=$(debian_mirror)
  as_root rm -rf --one-file-system "$ROOTFS"
  # The namespace keeps mmdebstrap's mounts off the host, even if it is interrupted.
  # shellcheck disable=SC2016
  as_root unshare --mount mmdebstrap --quiet --mode=root --variant=minbase \
    --include="${ROOTFS_PACKAGES[*]}" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='chroot "$1" systemctl --quiet disable containerd haproxy named' \
    "$ROOTFS_SUITE" "$ROOTFS" ${mirror:+"$mirror"} >&2
}

# Puts launchers for the root file system's programs in FOLDER. They go through its own loader, not
# chroot, so that they see the host's files.
write_rootfs_launchers() {
  local folder=$1 libraries=$ROOTFS/usr/lib/$HOSTTYPE-linux-gnu program
  for program in bin/systemd-nspawn bin/journalctl sbin/haproxy sbin/named sbin/nft; do
    {
      echo '#!/bin/bash'
      printf 'exec %q --library-path %q %q "$@"\n' \
        "$libraries"/ld-linux-*.so.? "$libraries:$libraries/systemd" "$ROOTFS/usr/$program"
    } >"$folder/${program#*/}"
    chmod +x "$folder/${program#*/}"
  done
}
