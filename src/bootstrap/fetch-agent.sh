# shellcheck shell=sh disable=SC2154 # The manager puts the variables in front.
# Runs before each start of the agent or the proxy, and ends once the machine has the program. It takes
# the first copy with the right checksum, whoever sends it.
set -eu
port=/run/systemd/system/capi-etcd-delivery
case $(uname -m) in
x86_64) arch=amd64 sum=$amd64 size=$amd64_size ;;
aarch64) arch=arm64 sum=$arm64 size=$arm64_size ;;
*) sum='' size='' ;;
esac

keep() {
  echo "$sum  $1" | sha256sum --check --quiet >&2 && chmod 755 "$1" && sync "$1" && mv -n "$1" "$agent"
}

get() {
  [ ! -x "$agent" ] && curl -fsSLg --connect-timeout 5 -Y 1024 -y 30 --max-filesize "${size:-$most}" \
    -o "$agent.draft" "$@" && keep "$agent.draft"
}

download() {
  # Not as arguments, which every user can read.
  [ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct" NO_PROXY="$direct"
  if [ -n "$cas" ]; then
    export CURL_CA_BUNDLE="$agent.cas"
    cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt >"$agent.cas" 2>/dev/null
    printf '\n%s\n' "$cas" >>"$agent.cas"
  fi
  # Only a build that the manager carries has a size. The manager then gets a head start of five rounds.
  round=${size:+-5}
  until [ -x "$agent" ]; do
    [ -z "$manager" ] || get --noproxy '*' --url "http://$manager/builds/$sum"
    if [ $((round += 1)) -gt 0 ]; then
      [ -z "$url" ] || get --url "$url$arch"
      for member in $members; do get --noproxy '*' --url "http://$member/builds/$sum"; done
    fi
    sleep 2
  done
}

# systemd runs this for each connection to the control port.
if [ "${1-}" = receive ]; then
  echo "capi-etcd wants $sum"
  [ "$(timeout 5 head -c 4)" = send ] || exec timeout 5 cat >/dev/null
  trap 'rm -f "$agent.draft$$"' EXIT
  timeout 300 head -c "${size:-$most}" >"$agent.draft$$"
  keep "$agent.draft$$" && echo kept
  exit
fi

if [ ! -x "$agent" ]; then
  mkdir -p "${agent%/*}"
  [ -z "$preinstalled" ] || exec ln -sf "$preinstalled" "$agent"
  if [ -z "$sum" ]; then
    echo "this release has no agent for $(uname -m)" >&2
    exit 1
  fi
  set -f +e
  printf '%s\n' [Socket] ListenStream=2382 BindIPv6Only=both Accept=yes MaxConnections=8 MaxConnectionsPerSource=4 \
    TriggerLimitIntervalSec=0 >$port.socket
  printf '%s\n' '[Service]' "ExecStart=-/bin/sh $0 receive" StandardInput=socket StandardError=journal >$port@.service
  systemctl start ${port##*/}.socket
  download &
  until [ -x "$agent" ]; do sleep 0.05; done
  kill $! 2>/dev/null
fi
[ ! -e $port.socket ] || { systemctl stop ${port##*/}.socket && rm -f $port.socket "$agent.draft"; }
