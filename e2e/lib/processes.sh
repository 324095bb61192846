# shellcheck shell=bash
# Every process of the lab lives in a named cgroup under the lab's own. That is how the lab finds,
# freezes and kills its processes, and only those, even after a crash.

CGROUP_HOMES=$LAB_DIR/cgroups

# Prints the lab's cgroup in each hierarchy, the one that can freeze first. On v1 it is a child of
# the caller's, whose limits then still hold. On v2 a cgroup that has processes cannot pass
# controllers on, so it is a child of the root.
cgroup_homes() {
  local name controllers path mount
  name=capi-etcd-lab-$(cksum <<<"$LAB_DIR" | cut -d' ' -f1)
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    echo "/sys/fs/cgroup/$name"
    return
  fi
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    mount=/sys/fs/cgroup/${controllers:-unified}
    # In a container, the mount's top may already be the caller's cgroup.
    [[ -d $mount$path ]] || path=/
    [[ ! -d $mount ]] || echo "$mount${path%/}/$name"
  done < <(grep :freezer: /proc/self/cgroup && grep -v :freezer: /proc/self/cgroup)
}

# cgroup_path NAME, in the hierarchy that can freeze.
cgroup_path() {
  local home
  read -r home <"$CGROUP_HOMES"
  echo "$home/$1"
}

make_cgroup() {
  local parent=${1%/*} file
  [[ ! -d $1 ]] || return 0
  make_cgroup "$parent"
  mkdir -p "$1"
  # A new v1 cpuset is empty, and takes no process until it is filled.
  if [[ -f $1/tasks && -f $1/cpuset.cpus ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$1/$file"; done
  fi
}

# Lets the children of a v2 cgroup use every controller that it has.
delegate_cgroup() {
  local path
  path=$(cgroup_path "$1")
  make_cgroup "$path"
  [[ ! -f $path/cgroup.controllers ]] || sed -E 's/[a-z_]+/+&/g' "$path/cgroup.controllers" >"$path/cgroup.subtree_control"
}

# Moves the current shell or subshell into the cgroup NAME.
join_cgroup() {
  local home
  while read -r home; do
    make_cgroup "$home/$1"
    echo "$BASHPID" >"$home/$1/cgroup.procs"
  done <"$CGROUP_HOMES"
}

cgroup_pids() {
  [[ -f $CGROUP_HOMES ]] || return 0
  # Cgroups come and go during the walk.
  find "$(cgroup_path "$1")" -name cgroup.procs -exec cat {} + 2>/dev/null || true
}

is_running() { [[ -n $(cgroup_pids "$1") ]]; }

# set_frozen NAME 1|0
set_frozen() {
  local path states=(THAWED FROZEN)
  path=$(cgroup_path "$1")
  if [[ -f $path/freezer.state ]]; then
    echo "${states[$2]}" >"$path/freezer.state"
    [[ $(<"$path/freezer.state") == "${states[$2]}" ]]
  else
    echo "$2" >"$path/cgroup.freeze"
    grep -qx "frozen $2" "$path/cgroup.events"
  fi
}

# Succeeds if nothing was left to kill.
kill_cgroup() {
  local pids
  pids=$(cgroup_pids "$1")
  [[ -n $pids ]] || return 0
  xargs kill -KILL <<<"$pids" 2>/dev/null
  # On v1, a frozen process dies only when it thaws.
  find "$(cgroup_path "$1")" -name freezer.state -exec tee {} + <<<THAWED &>/dev/null
  return 1
}

remove_cgroup() {
  local home
  while read -r home; do
    [[ ! -d $home/$1 ]] || find "$home/$1" -depth -type d -delete 2>/dev/null || return 1
  done <"$CGROUP_HOMES"
}

# Kills everything in the cgroup NAME and below. The empty name is the whole lab.
stop_process() {
  retry 60 kill_cgroup "$1" || die "processes of '$1' outlive SIGKILL: $(cgroup_pids "$1" | xargs)"
  retry 10 remove_cgroup "$1" || die "cannot remove the cgroup $(cgroup_path "$1")"
  rm -f "$LAB_DIR/run/$1.pid"
}

# start_process NAME COMMAND...
# Detaches COMMAND from the caller's terminal, descriptors and environment.
start_process() {
  local name=$1 descriptor
  shift
  (
    join_cgroup "$name"
    for descriptor in "/proc/$BASHPID/fd"/*; do
      descriptor=${descriptor##*/}
      ((descriptor < 3)) || exec {descriptor}>&-
    done
    setsid env -i --default-signal --chdir=/ PATH="$LAB_DIR/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
      HOME="$LAB_DIR" CAPI_ETCD_CACHE="$CAPI_ETCD_CACHE" "$@" </dev/null &>>"$LOGS/${name%%/*}.log" &
    echo $! >"$LAB_DIR/run/${name%%/*}.pid"
  )
}

process_id() { cat "$LAB_DIR/run/$1.pid"; }

# await_process NAME CHECK...: waits until CHECK passes, and shows the log if it never will.
await_process() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" &>/dev/null; do
    if ! is_running "$name" || ((SECONDS > deadline)); then
      tail -n 20 "$LOGS/$name.log" >&2
      die "$name did not start; its log is $LOGS/$name.log"
    fi
    sleep 0.1
  done
}
