# shellcheck shell=bash
# The lab's network: a bridge in a namespace that has no route out. Idle processes hold the
# namespaces, so the host gets no interface and no mount.

BRIDGE=lab0

# hold_network NAME: a new namespace, which lasts as long as the process NAME.
hold_network() {
  start_process "$1" unshare --net sleep infinity
  await_process "$1" grep -qx sleep "/proc/$(process_id "$1")/comm"
}

# in_network_of PID COMMAND...
in_network_of() { nsenter --target "$1" --net "${@:2}"; }

in_network() { in_network_of "$(process_id network)" "$@"; }

# start_in_network NAME [VARIABLE=VALUE...] COMMAND...
start_in_network() { start_process "$1" nsenter --target "$(process_id network)" --net env "${@:2}"; }

answers() { in_network curl --noproxy '*' --fail --silent --max-time 2 "$@"; }

start_network() {
  hold_network network
  # Without an address of its own, a bridge takes a port's and changes it as machines come and go.
  in_network ip -batch - <<BATCH
link set lo up
link add $BRIDGE address $(mac_address 1) type bridge mcast_snooping 0
address add $LAB_IPV4/17 dev $BRIDGE
address add $LAB_IPV6/64 dev $BRIDGE nodad
link set $BRIDGE up
BATCH
  echo "nameserver $LAB_IPV4" >"$LAB_DIR/resolv.conf"
  printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$LAB_DIR/nsswitch.conf"

  hold_network manager-network
  plug_in "$(process_id manager-network)" 2
  set_addresses "$(process_id manager-network)" "$MANAGER_IPV4" "$MANAGER_IPV6"
  connect_port 2
}

mac_address() { printf '02:77:00:00:%02x:%02x' $(($1 / 256)) $(($1 % 256)); }

# plug_in PID PORT: gives the namespace of PID an eth0, whose other end is the numbered port.
plug_in() {
  in_network ip link add "port$2" up type veth peer name eth0 address "$(mac_address "$2")" netns "$1"
  in_network_of "$1" ip -batch - <<<$'link set lo up\nlink set eth0 addrgenmode none\nlink set eth0 up'
}

connect_port() { in_network ip link set "port$1" master "$BRIDGE"; }

# The carrier stays up, as in a partition.
disconnect_port() { in_network ip link set "port$1" nomaster; }

# The kernel would remove the port with its namespace, but only some time later.
unplug() { in_network ip link delete "port$1" 2>/dev/null || true; }

# set_addresses PID ADDRESS...
set_addresses() {
  local address
  {
    echo "address flush dev eth0"
    for address in "${@:2}"; do
      if [[ $address == *:* ]]; then
        printf '%s\n' "address add $address/64 dev eth0 nodad" "route replace ::/0 via $LAB_IPV6"
      else
        printf '%s\n' "address add $address/17 dev eth0" "route replace 0.0.0.0/0 via $LAB_IPV4"
      fi
    done
  } | in_network_of "$1" ip -batch -
}

# firewall PID TABLE [RULES]: makes RULES the table's only ones, for packets both in and out.
firewall() {
  in_network_of "$1" "$LAB_DIR/bin/nft" -f - <<RULES
table inet $2
delete table inet $2
table inet $2 {
  chain input { type filter hook input priority 0; ${3:+$3;} }
  chain output { type filter hook output priority 0; ${3:+$3;} }
}
RULES
}

# Replaces this shell with COMMAND, in the network of the process NAME and with the lab's resolver.
enter_network() {
  # shellcheck disable=SC2016
  exec nsenter --target "$(process_id "$1")" --net unshare --mount --propagation slave sh -ec '
    for file in resolv.conf nsswitch.conf; do mount --no-mtab --bind "$LAB_DIR/$file" "/etc/$file"; done
    exec "$@"' run "${@:2}"
}

export_aws_environment() {
  export AWS_ENDPOINT_URL=http://$LAB_IPV4:$AWS_PORT AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
  export AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab AWS_DEFAULT_REGION=$AWS_REGION
  unset AWS_PROFILE AWS_SESSION_TOKEN
}

run() {
  export_aws_environment
  set -a
  # shellcheck source=/dev/null
  source "$LAB_DIR/aws.env"
  set +a
  LAB_TSIG_SECRET=$(<"$TSIG_SECRET_FILE")
  export LAB_TSIG_SECRET
  export PATH=$LAB_DIR/bin:$PATH KUBECONFIG=$LAB_DIR/kubeconfig KUBECACHEDIR=$LAB_DIR/kubectl-cache
  export XDG_CONFIG_HOME=$LAB_DIR/config CLUSTERCTL_DISABLE_VERSIONCHECK=true NO_PROXY='*' no_proxy='*'
  enter_network network "$@"
}
