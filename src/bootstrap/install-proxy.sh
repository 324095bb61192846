# shellcheck shell=sh disable=SC2154 # The manager puts the variables in front, compressed and in base64.
# Installs the proxy to etcd, and returns once it listens.
set -eu
umask 077
changed=

# put BASE64 PATH GROUP MODE
put() {
  printf %s "$1" | base64 -d | zcat >"$2.draft"
  chgrp "$3" "$2.draft"
  chmod "$4" "$2.draft"
  [ -f "$2" ] && [ "$(sha256sum <"$2")" = "$(sha256sum <"$2.draft")" ] || changed=yes
  sync "$2.draft"
  mv "$2.draft" "$2"
}

systemd-sysusers --inline 'u capi-etcd-proxy - "Proxy to etcd"'
install -d -m 755 /etc/capi-etcd
put "$config" /etc/capi-etcd/proxy.json capi-etcd-proxy 640
put "$fetch" /etc/capi-etcd/fetch-agent.sh root 600
put "$unit" /etc/systemd/system/capi-etcd-proxy.service root 644
systemctl enable capi-etcd-proxy.service
sync /etc/capi-etcd /etc/systemd/system

# A restart breaks every connection, so a proxy that has these files already is left running.
[ -z "$changed" ] || systemctl try-restart capi-etcd-proxy.service || true
[ -x /opt/capi-etcd/bin/capi-etcd-agent ] ||
  echo "getting the proxy to etcd; if this lasts, see journalctl -u capi-etcd-proxy" >&2
until systemctl start capi-etcd-proxy.service; do
  echo "waiting for the proxy to etcd; see journalctl -u capi-etcd-proxy" >&2
  sleep 2
done
