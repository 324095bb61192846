# shellcheck shell=bash
# Prometheus and promtool. The host's packages are only unpacked: installed, they would start a service.

PROMETHEUS_ROOT=$CAPI_ETCD_CACHE/prometheus
PROMETHEUS_BIN=$PROMETHEUS_ROOT/usr/bin

ensure_prometheus() { once "$PROMETHEUS_ROOT" "$(</etc/os-release)" "Unpack Prometheus" unpack_prometheus; }

unpack_prometheus() {
  rm -rf "$PROMETHEUS_ROOT"
  mkdir -p "$PROMETHEUS_ROOT"
  unpack_package prometheus "$PROMETHEUS_ROOT"
  # Later releases of Debian and Ubuntu give it a package of its own.
  [[ -x $PROMETHEUS_BIN/promtool ]] || unpack_package promtool "$PROMETHEUS_ROOT"
}

# The shipped PrometheusRule, as the file that the Prometheus Operator would make of it.
print_alert_rules() { sed '1,/^spec:$/d' "$REPO/config/monitoring/alerts.yaml"; }
