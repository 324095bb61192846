# shellcheck shell=bash
# What stands around the management cluster: DNS, the download mirror, AWS and the lab's provider.

switch_service() {
  case $1:$2 in
    start:dns | start:mirror | start:postgres | start:prometheus) is_running "$2" || "start_$2" ;;
    stop:dns | stop:mirror | stop:postgres | stop:prometheus) stop_process "$2" ;;
    # moto keeps its state in memory, so it is made unreachable instead.
    stop:aws) firewall "$(process_id network)" aws "tcp dport $AWS_PORT reject with tcp reset" ;;
    start:aws) firewall "$(process_id network)" aws ;;
    *) usage ;;
  esac
}

# The root zone holds the balancers' own names, and answers NXDOMAIN at once for all the rest.
configure_dns() {
  local folder=$LAB_DIR/dns zone
  mkdir "$folder"
  openssl rand -base64 32 >"$TSIG_SECRET_FILE"
  echo "key $LAB_TSIG_NAME { algorithm hmac-sha256; secret \"$(<"$TSIG_SECRET_FILE")\"; };" >"$folder/key.conf"
  cp "$LAB_CONFIG/dns/named.conf" "$folder"
  for zone in root lab; do cp "$LAB_CONFIG/dns/empty.zone" "$folder/$zone.zone"; done
}

start_dns() {
  # BIND gives up root's rights, and then cannot pass through a home folder such as Ubuntu's.
  # shellcheck disable=SC2016
  start_in_network dns unshare --mount sh -ec 'mount --no-mtab --bind "$1" /mnt; cd /mnt; exec named -g -n 1 -c named.conf' \
    dns "$LAB_DIR/dns"
  await_process dns serves_zone
}

# BIND listens before it has loaded its zones.
serves_zone() { in_network dig +tcp +short +tries=1 +time=1 "@$LAB_IPV4" "$LAB_DNS_ZONE" SOA | grep hostmaster; }

fill_mirror() {
  local minor
  mkdir -p "$LAB_DIR/mirror/etcd"
  for minor in $(<"$ETCD_MINORS_FILE"); do cp -r "$TOOLS/etcd-$minor/release/." "$LAB_DIR/mirror/etcd"; done
}

start_mirror() {
  start_in_network mirror "$VENV/bin/python" -m http.server --bind :: --directory "$LAB_DIR/mirror" "$MIRROR_PORT"
  await_process mirror answers "$LAB_MIRROR_URL"
}

# start_standin NAME ARGUMENT...: runs e2e/standins/NAME.py.
start_standin() {
  start_in_network "$1" LAB_DIR="$LAB_DIR" LAB_IPV4="$LAB_IPV4" LAB_DNS_ZONE="$LAB_DNS_ZONE" \
    "$VENV/bin/python" -B "$REPO/e2e/standins/$1.py" "${@:2}"
}

start_aws() {
  printf '#!/bin/bash\nexec %q -B %q "$@"\n' "$VENV/bin/python" "$REPO/e2e/standins/call_aws.py" >"$LAB_DIR/bin/call-aws"
  chmod +x "$LAB_DIR/bin/call-aws"
  start_standin aws "$AWS_PORT" "$LAB_KUBERNETES_VERSION" "$LAB"
  await_process aws test -f "$LAB_DIR/aws.env"
}

start_lab_provider() {
  kustomize "$LAB_CONFIG/crds" | kube apply --server-side -f - >/dev/null
  start_standin infrastructure "$LAB" "$API_SERVER"
  start_standin service_balancers "$API_SERVER"
}
