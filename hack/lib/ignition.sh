# shellcheck shell=bash
# Ignition and its validator, unpacked from the host's package.

ensure_ignition() { once "$CAPI_ETCD_CACHE/ignition" "$(</etc/os-release)" "Unpack Ignition" unpack_ignition; }

unpack_ignition() {
  rm -rf "$CAPI_ETCD_CACHE/ignition"
  mkdir "$CAPI_ETCD_CACHE/ignition"
  unpack_package ignition "$CAPI_ETCD_CACHE/ignition"
}
