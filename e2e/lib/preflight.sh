# shellcheck shell=bash
# Finds out, before any long build, whether this host can run the lab.

preflight() {
  mkdir -p "$CAPI_ETCD_CACHE/failures"
  ensure_packages iproute2
  "$LAB" internal check_host
}

check_host() {
  local missing=() needed_gib=15 list
  [[ ! -d $CARGO_TARGET_DIR/debug ]] || needed_gib=9
  [[ ! -d $ROOTFS ]] || needed_gib=3
  unshare --mount --net --pid --uts --ipc --cgroup --fork true 2>/dev/null || missing+=("namespaces")
  unshare --net ip link add probe type bridge 2>/dev/null || missing+=("bridge devices")
  unshare --net ip link add probe type veth peer name peer 2>/dev/null || missing+=("veth devices")
  unshare --net ip address add "$LAB_IPV6" dev lo 2>/dev/null || missing+=("IPv6")
  can_make_cgroup 2>/dev/null || missing+=("writable cgroups")
  can_mount_overlay 2>/dev/null || missing+=("overlay mounts on $CAPI_ETCD_CACHE")
  (($(df --output=avail -BG "$CAPI_ETCD_CACHE" | tr -dc 0-9) >= needed_gib)) ||
    missing+=("$needed_gib GiB free in $CAPI_ETCD_CACHE")
  ((${#missing[@]})) || return 0
  printf -v list '%s, ' "${missing[@]}"
  die "this host lacks ${list%, }"
}

can_make_cgroup() {
  local probe
  probe=$(cgroup_homes | sed -n 1p)-probe-$$
  mkdir "$probe" && rmdir "$probe"
}

can_mount_overlay() {
  local probe status=0
  probe=$(mktemp -d -p "$CAPI_ETCD_CACHE")
  mkdir "$probe"/{lower,upper,work,root}
  unshare --mount mount -t overlay overlay \
    -o "lowerdir=$probe/lower,upperdir=$probe/upper,workdir=$probe/work" "$probe/root" || status=$?
  rm -rf "$probe"
  return "$status"
}
