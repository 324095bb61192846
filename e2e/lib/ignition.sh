# shellcheck shell=bash
# A stand-in for Flatcar: the usual machine, set up by the real Ignition, and with /usr read-only.

IGNITION=$CAPI_ETCD_CACHE/ignition/usr/lib/dracut/modules.d/30ignition/ignition
USER_DATA=/var/lib/cloud/seed/nocloud/user-data

has_ignition_config() { grep -qs '^{"ignition":' "$MACHINE/disk$USER_DATA"; }

# Between mounting the machine's root and booting it, as in an initramfs.
ignite() {
  local root=$MACHINE/root
  [[ -f $root/etc/cloud/cloud-init.disabled ]] || run_ignition "$root"
  mount --no-mtab --bind -o ro "$root/usr" "$root/usr"
}

run_ignition() {
  local root=$1 folder stage units
  for folder in proc run; do mount --no-mtab -t tmpfs tmpfs "$root/$folder"; done
  install "$IGNITION" "$root/run/ignition-binary"
  # What it reads of the kernel, with no config's URL from the host's command line.
  touch "$root/proc/cmdline"
  install -D /proc/sys/kernel/random/boot_id "$root/proc/sys/kernel/random/boot_id"
  # Debian's build always labels files for SELinux, which the machine lacks.
  ln -s /bin/true "$root/run/setfiles"
  mkdir -p "$root/etc/selinux"
  printf '%s\n' SELINUX=disabled SELINUXTYPE=none >"$root/etc/selinux/config"
  # The file platform is the only source, so nothing asks a metadata address.
  for stage in fetch-offline files; do
    chroot "$root" /usr/bin/env -i IGNITION_CONFIG_FILE="$USER_DATA" PATH=/run:/usr/sbin:/usr/bin \
      ignition-binary -platform file -stage "$stage" -root / -log-to-stdout
  done
  umount --no-mtab "$root/proc" "$root/run"
  # systemd applies presets when it finds no machine ID, but a lab machine has one.
  mapfile -t units < <(cut -d ' ' -f 2 "$root/etc/systemd/system-preset/20-ignition.preset")
  chroot "$root" /usr/bin/systemctl --root=/ preset "${units[@]}"
  touch "$root/etc/cloud/cloud-init.disabled"
}
