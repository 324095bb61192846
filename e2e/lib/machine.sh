# shellcheck shell=bash
# A machine: systemd-nspawn on an overlay, with its own network namespace and cgroup.
#
# Its folder, machines/NAMESPACE_NAME, is its whole state. Functions below on_machine work on the
# machine that it selected: MACHINE is the folder, and GROUP the name of its cgroup and log.

# on_machine [NAMESPACE/]NAME FUNCTION [ARGUMENT...]
on_machine() {
  local found=("$MACHINES"/*_"$1")
  [[ $1 != */* ]] || found=("$MACHINES/${1/\//_}")
  ((${#found[@]} < 2)) || die "several namespaces have a machine $1; say NAMESPACE/$1"
  [[ -f ${found[0]:-}/port ]] || die "no machine $1 in the lab"
  select_machine "${found[0]##*/}"
  "${@:2}"
}

select_machine() {
  MACHINE=$MACHINES/$1
  GROUP=machine-$1
}

# As on_machine, one change at a time.
change_machine() { on_machine "$1" locked "${@:2}"; }

locked() {
  local lock
  exec {lock}<"$MACHINE"
  flock "$lock"
  [[ -d $MACHINE ]] || die "machine ${MACHINE##*_} has been destroyed"
  "$@"
}

# create_machine NAMESPACE/NAME RESOURCE/NAME IP_FAMILY DATA_DISK_MIB on|off|amd64|arm64 [ADDRESS] <USER_DATA
# For the lab's provider. Prints the machine's addresses; a machine that exists is left as it is.
create_machine() {
  select_machine "${1/\//_}"
  if [[ ! -f $MACHINE/port ]]; then
    mkdir -p "$MACHINE"/{disk/etc/default,work,root,containerd}
    echo "$2" >"$MACHINE/object"
    echo "$3" >"$MACHINE/family"
    (($4 == 0)) || truncate --size "$4M" "$MACHINE/data-disk"
    if [[ -v 6 ]]; then echo "$6" >"$MACHINE/addresses"; else assign_addresses; fi
    [[ ${MACHINE_VERSION:-} != "$LAB_EARLIER_KUBERNETES_VERSION" ]] || echo "-$MACHINE_VERSION" >"$MACHINE/release"
    personalise_disk "$1"
    [[ $5 != a*64 ]] || echo "$5" >"$MACHINE/emulated"
    [[ $2 != awsmachines/* ]] || cp -r "$LAB_CONFIG/aws-image/." "$MACHINE/disk"
    next_number >"$MACHINE/port"
    [[ $5 == off ]] || locked power_on
  fi
  addresses_as_json
}

destroy_machine() {
  select_machine "${1/\//_}"
  [[ ! -d $MACHINE ]] || locked scrap
}

scrap() {
  [[ ! -f $MACHINE/port ]] || power_off
  rm -rf --one-file-system "$MACHINE"
}

# Numbers are never reused, so neither are addresses.
next_number() (
  flock 9
  echo >&9
  echo $((255 + $(stat -L -c %s /dev/fd/9)))
) 9>>"$LAB_DIR/numbers"

assign_addresses() {
  local number family
  number=$(next_number)
  family=$(<"$MACHINE/family")
  {
    [[ $family == IPv6 ]] || echo "${LAB_IPV4%.*.*}.$((number / 250)).$((number % 250 + 1))"
    [[ $family == IPv4 ]] || printf '%s%x\n' "${LAB_IPV6%1}" "$number"
  } >"$MACHINE/addresses"
}

addresses_as_json() { jq -Rnc '[{type: "InternalIP", address: inputs}]' "$MACHINE/addresses"; }

personalise_disk() {
  local name=${1#*/} etc=$MACHINE/disk/etc seed=$MACHINE/disk/var/lib/cloud/seed/nocloud resolver=$LAB_IPV4
  name=${name:0:63}
  [[ $(<"$MACHINE/family") != IPv6 ]] || resolver=$LAB_IPV6
  mkdir -p "$seed"
  cat >"$seed/user-data"
  printf '%s\n' "instance-id: '$name'" "local-hostname: '$name'" >"$seed/meta-data"
  echo "$name" >"$etc/hostname"
  printf '%s\n' '127.0.0.1 localhost' '::1 localhost' "127.0.1.1 $name" >"$etc/hosts"
  echo "nameserver $resolver" >"$etc/resolv.conf"
  tr -d - </proc/sys/kernel/random/uuid >"$etc/machine-id"
  echo "PROVIDER_ID=lab://$1" >"$etc/default/kubelet"
}

power_on() {
  ! is_running "$GROUP" || return 0
  power_off
  delegate_cgroup "$GROUP"
  if [[ -f $MACHINE/emulated ]]; then
    start_guest
    return
  fi
  start_process "$GROUP/monitor" unshare --net --mount "$LAB" internal monitor_machine "${MACHINE##*/}"
  await_process "$GROUP" init_pid
}

power_off() {
  local init
  # First, so that peers hear nothing of the sockets that close.
  unplug "$(<"$MACHINE/port")"
  if [[ -f $MACHINE/data-disk ]] && is_running "$GROUP" && init=$(init_pid); then
    "$VENV/bin/python" "$REPO/e2e/standins/cut_disk.py" "/proc/$init/root/var/lib/etcd" "$MACHINE/data-disk"
  fi
  stop_process "$GROUP"
}

# Runs in the machine's network and mount namespaces, which end with it.
monitor_machine() {
  local options=() device holder status=133
  select_machine "$1"
  plug_in $$ "$(<"$MACHINE/port")"
  apply_addresses $$
  [[ -f $MACHINE/isolated ]] || connect_port "$(<"$MACHINE/port")"
  mount -t overlay overlay "$MACHINE/root" \
    -o "lowerdir=$IMAGE_LAYER:$ROOTFS,upperdir=$MACHINE/disk,workdir=$MACHINE/work,index=off"
  ! has_ignition_config || ignite
  if [[ -f $MACHINE/data-disk ]]; then
    device=$(losetup --find --show "$MACHINE/data-disk")
    # Detaching a device that is open takes effect at its last close, however the machine ends.
    exec {holder}<"$device"
    losetup --detach "/proc/$$/fd/$holder"
    # Also under its own name, which is where blkid looks for a label.
    options+=(--bind="$device:/dev/labdata" --bind="$device")
  fi
  # 133 is how systemd-nspawn reports a reboot.
  while ((status == 133)); do
    stop_process "$GROUP/system"
    status=0
    (boot "${options[@]}") || status=$?
  done
}

apply_addresses() {
  local addresses
  mapfile -t addresses <"$MACHINE/addresses"
  set_addresses "$1" "${addresses[@]}"
}

boot() {
  local minor releases=() kubernetes=$KUBERNETES_BIN
  [[ ! -f $MACHINE/release ]] || kubernetes+=$(<"$MACHINE/release")
  for minor in $(<"$ETCD_MINORS_FILE"); do
    releases+=(--bind-ro="$TOOLS/etcd-$minor:/opt/lab/etcd-releases/$(etcd_version "$minor")")
  done
  join_cgroup "$GROUP/system"
  # nspawn keeps its locks and mount tunnels in /run.
  # shellcheck disable=SC2016
  exec unshare --mount sh -ec 'mount --no-mtab -t tmpfs tmpfs /run; exec systemd-nspawn "$@"' boot \
    --boot --quiet --directory="$MACHINE/root" --machine=lab --hostname="$(<"$MACHINE/disk/etc/hostname")" \
    --register=no --keep-unit --settings=no --console=pipe --link-journal=no --resolv-conf=off --timezone=off \
    --network-namespace-path="/proc/$$/ns/net" \
    --capability=all --drop-capability=CAP_SYS_MODULE,CAP_SYS_TIME --system-call-filter='@keyring bpf' \
    --bind="$MACHINE/containerd:/var/lib/containerd" --bind="$LAB_DIR/shared:/mnt/shared" \
    --bind-ro="$kubernetes:/opt/lab/kubernetes" --bind-ro="$DEFAULT_ETCD:/opt/lab/etcd" "${releases[@]}" "$@"
}

# The host's ID for the machine's systemd.
init_pid() {
  local pid
  for pid in $(cgroup_pids "$GROUP/system"); do
    if grep -qsPzx 'Name:\tsystemd\n(.*\n)*NSpid:.*\d\t1\n(.*\n)*' "/proc/$pid/status"; then
      echo "$pid"
      return
    fi
  done
  return 1
}

require_power() { is_running "$GROUP" || die "machine ${MACHINE##*_} is powered off"; }

machine_exec() {
  local init
  require_power
  init=$(retry 10 init_pid) || die "machine ${MACHINE##*_} has not booted; see $LOGS/$GROUP.log"
  exec nsenter --target "$init" --all --root --wd /usr/bin/env -i HOME=/root USER=root LANG=C.UTF-8 \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

machine_disk() { echo "$MACHINE/disk"; }
