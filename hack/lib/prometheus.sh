# shellcheck shell=bash
# Prometheus and promtool. The host's packages are only unpacked: installed, they would start a service.

PROMETHEUS_ROOT=$CAPI_ETCD_CACHE/prometheus
PROMETHEUS_BIN=$PROMETHEUS_ROOT/usr/bin

ensure_prometheus() { once "$PROMETHEUS_ROOT" "$(</etc/os-release)" "Unpack Prometheus" unpack_prometheus; }

unpack_prometheus() {
  rm -rf "$PROMETHEUS_ROOT"
  mkdir -p "$PROMETHEUS_ROOT"
  unpack_package prometheus
  # Later releases of Debian and Ubuntu give it a package of its own.
  [[ -x $PROMETHEUS_BIN/promtool ]] || unpack_package promtool
}

unpack_package() {
  local download=(env --chdir="$PROMETHEUS_ROOT" apt-get -qq -o APT::Sandbox::User= download "$1")
  # The lists may be missing, or name a version that the archive no longer has.
  if ! "${download[@]}" 2>/dev/null; then
    as_root apt-get -qq update >&2 || say "apt-get update failed in part; going on with the lists that it has"
    "${download[@]}" >&2
  fi
  dpkg-deb --extract "$PROMETHEUS_ROOT/$1"_*.deb "$PROMETHEUS_ROOT"
  rm "$PROMETHEUS_ROOT/$1"_*.deb
}

# The shipped PrometheusRule, as the file that the Prometheus Operator would make of it.
print_alert_rules() { sed '1,/^spec:$/d' "$REPO/config/monitoring/alerts.yaml"; }
