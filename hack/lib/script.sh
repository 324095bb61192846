# shellcheck shell=bash
# What every script starts from: strict mode, the project's paths, and progress on standard error.

set -euo pipefail
shopt -s inherit_errexit nullglob

REPO=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
# shellcheck source=hack/env.sh
source "$REPO/hack/env.sh"

export VENV=$CAPI_ETCD_CACHE/venv ACTIONLINT=$CAPI_ETCD_CACHE/actionlint/actionlint
case $HOSTTYPE in
  x86_64) export ARCH=amd64 ;;
  aarch64) export ARCH=arm64 ;;
  *) export ARCH=$HOSTTYPE ;;
esac

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Asks for sudo's password now, and renews it until this script ends. A later prompt would come in
# the middle of a long build, from jobs that share the terminal.
keep_root() {
  ((EUID != 0)) && [[ ! -v CAPI_ETCD_KEEPS_ROOT ]] || return 0
  sudo true || die "needs root, or sudo"
  export CAPI_ETCD_KEEPS_ROOT=1
  (while sleep 30 && kill -0 $$; do sudo --non-interactive true; done &) &>/dev/null
}

# stage TITLE COMMAND...: says every 20 s that COMMAND is still running.
stage() {
  local title=$1 started=${EPOCHREALTIME//[.,]/} tenths running
  shift
  say "==> $title"
  exec {running}> >(tick "$title")
  "$@" {running}>&-
  exec {running}>&-
  tenths=$(((${EPOCHREALTIME//[.,]/} - started) / 100000))
  say "    $title: $((tenths / 10)).$((tenths % 10)) s"
}

# tick TITLE: until standard input ends, as it does however the stage ends.
tick() {
  local seconds=0
  until read -rt 20; (($? <= 128)); do say "    ... $1: $((seconds += 20)) s so far"; done
}

# once FOLDER INPUTS TITLE COMMAND...
# Runs COMMAND, which fills FOLDER, unless that was last done from the same INPUTS.
once() {
  local folder=$1 inputs lock
  inputs=$(sha256sum <<<"$2")
  shift 2
  mkdir -p "${folder%/*}"
  exec {lock}>>"$folder.stamp"
  flock "$lock"
  if [[ ! -d $folder || $(<"$folder.stamp") != "$inputs" ]]; then
    : >"$folder.stamp"
    stage "$@" {lock}>&-
    echo "$inputs" >"$folder.stamp"
  fi
  exec {lock}>&-
}

# Runs the named functions side by side, and fails once all have ended if any of them failed.
in_parallel() {
  local job pids=() pid status=0
  for job; do
    "$job" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do
    wait "$pid" || status=$?
  done
  return "$status"
}

# retry SECONDS COMMAND...
retry() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

# download URL FILE, checked against the sum published at URL.sha256.
download() {
  local sum
  curl -fsSL --retry 3 -o "$2" "$1"
  sum=$(curl -fsSL --retry 3 "$1.sha256")
  sha256sum --check --quiet <<<"${sum%% *}  $2" >&2
}
