# shellcheck shell=bash
# Faults of the selected machine, other than a power cut. Each returns once it holds.

freeze() {
  require_power
  retry 30 set_frozen "$GROUP" 1 || die "machine ${MACHINE##*_} does not freeze"
}

thaw() {
  require_power
  retry 30 set_frozen "$GROUP" 0 || die "machine ${MACHINE##*_} does not thaw"
}

# Isolation outlasts a power cut.
isolate() {
  touch "$MACHINE/isolated"
  ! is_running "$GROUP" || disconnect_port "$(<"$MACHINE/port")"
}

rejoin() {
  rm -f "$MACHINE/isolated"
  ! is_running "$GROUP" || connect_port "$(<"$MACHINE/port")"
}

readdress() {
  local key=${MACHINE##*/}
  assign_addresses
  ! is_running "$GROUP" || apply_addresses "$(process_id "$GROUP")"
  kube patch "$(<"$MACHINE/object")" --namespace "${key%%_*}" --subresource status --type merge \
    --patch "{\"status\": {\"addresses\": $(addresses_as_json)}}" >/dev/null
}
