# shellcheck shell=bash
# Other projects' programs that only a few scenarios need. Each takes minutes to build.

CAPA=infrastructure-aws
CAPA_MODULE=sigs.k8s.io/cluster-api-provider-aws/v2
EXTERNAL_DNS_MODULE=sigs.k8s.io/external-dns
EXTERNAL_DNS_HEALTH=127.0.0.1:7979

# A scenario runs in the lab's network, where nothing can be downloaded, so these are built before it.
declare -A ADDON_SCENARIOS=(
  [capa]="capa aws-identity templates"
  [external-dns]="endpoint-external-dns endpoint-bad-input"
  [object-stores]="object-stores"
)

# build_addons_for COMMAND...: does nothing unless COMMAND runs scenarios. With no names, that is all.
build_addons_for() {
  local addon scenario
  [[ ${1##*/} == scenarios && " $* " != *" --list "* ]] || return 0
  for addon in "${!ADDON_SCENARIOS[@]}"; do
    for scenario in ${ADDON_SCENARIOS[$addon]}; do
      if will_run "$scenario" "${@:2}"; then ensure_addon "$addon"; fi
    done
  done
  if [[ " ${*:2} " == *" qemu "* ]]; then ensure_guests; fi
  if will_run image "${@:2}"; then ensure_static_manager; fi
  if will_run install-elsewhere "${@:2}"; then ensure_installed_cli; fi
  if will_run gateway-kubernetes "${@:2}"; then ensure_storage_tests; fi
  if will_run migrate "${@:2}"; then ensure_earlier_kubernetes; fi
  if will_run release-upgrade "${@:2}"; then ensure_released; fi
}

# will_run SCENARIO NAME...
will_run() { (($# == 1)) || [[ " ${*:2} " == *" $1 "* ]]; }

require_addon() { [[ -n $1 && -v ADDON_SCENARIOS[$1] ]] || die "no addon $1; there are: ${!ADDON_SCENARIOS[*]}"; }

ensure_addon() {
  require_addon "$1"
  once "$TOOLS/$1" "$(<"$REPO/e2e/tools/$1/go.mod")" "Build $1" build_addon "$1"
}

build_addon() {
  [[ ! /proc/self/ns/net -ef /proc/$(process_id network 2>/dev/null)/ns/net ]] ||
    die "$1 cannot be downloaded inside the lab's network; outside it, run: e2e/lab addon install $1"
  ensure_go
  rm -rf "${TOOLS:?}/$1"
  "build_${1/-/_}"
}

build_capa() {
  local source
  build_tool capa "$TOOLS/capa/manager" "$CAPA_MODULE"
  source=$(module_folder capa "$CAPA_MODULE")
  kustomize "$source/config/default" 2> >(sed '/^# Warning:.* is deprecated/d' >&2) >"$TOOLS/capa/components.yaml"
  install -m 644 "$source/metadata.yaml" "$TOOLS/capa"
}

build_external_dns() {
  local out=$TOOLS/external-dns source
  build_tool external-dns "$out/external-dns" "$EXTERNAL_DNS_MODULE"
  source=$(module_folder external-dns "$EXTERNAL_DNS_MODULE")
  install -m 644 "$source/config/crd/standard/dnsendpoints.externaldns.k8s.io.yaml" "$out/crd.yaml"
}

# switch_addon install|remove ADDON
switch_addon() {
  require_addon "$2"
  "$1_${2/-/_}"
}

capa_version() { pinned_version capa "$CAPA_MODULE"; }

has_capa() { [[ -n $(kube get providers --all-namespaces --selector "cluster.x-k8s.io/provider=$CAPA" -o name) ]]; }

install_capa() {
  if ! has_capa; then
    write_local_repository "$CAPA" "$TOOLS/capa" "$(capa_version)"
    # Only a Pod would read these credentials. The process has those of `run`.
    AWS_B64ENCODED_CREDENTIALS=$(base64 <<<'[default]') clusterctl_quietly init --infrastructure "aws:$(capa_version)"
  fi
  is_running "$CAPA" || start_provider "$CAPA" "$TOOLS/capa"
  await_provider "$CAPA"
}

# clusterctl refuses while an object of the provider's kinds is left.
remove_capa() {
  if has_capa; then
    [[ -z $(kube get awsclusters --all-namespaces -o name) ]] || die "delete the Clusters on AWS first"
    kube delete awsclusterroleidentities,awsclusterstaticidentities,awsclustercontrolleridentities --all >/dev/null
    clusterctl_quietly delete --infrastructure aws --include-crd
    kube wait --for delete customresourcedefinitions --selector "cluster.x-k8s.io/provider=$CAPA" >/dev/null
    # Cluster API never drops a watch, and would back off from those on the kinds that are gone.
    stop_process cluster-api
    start_provider cluster-api "$TOOLS/cluster-api/cluster-api"
    await_provider cluster-api
  fi
  stop_process "$CAPA"
}

install_external_dns() {
  kube apply --server-side -f "$TOOLS/external-dns/crd.yaml" >/dev/null
  kube wait --for condition=Established -f "$TOOLS/external-dns/crd.yaml" >/dev/null
  # Without zone transfers it only ever adds records.
  is_running external-dns || start_in_network external-dns "$TOOLS/external-dns/external-dns" \
    --kubeconfig="$LAB_DIR/kubeconfig" --source=crd --events --min-event-sync-interval=1s \
    --policy=sync --txt-owner-id=lab --domain-filter="$LAB_DNS_ZONE" --metrics-address="$EXTERNAL_DNS_HEALTH" \
    --provider=rfc2136 --rfc2136-host="$LAB_IPV4" --rfc2136-port="$DNS_PORT" --rfc2136-zone="$LAB_DNS_ZONE" \
    --rfc2136-tsig-keyname="$LAB_TSIG_NAME" --rfc2136-tsig-secret="$(<"$TSIG_SECRET_FILE")" \
    --rfc2136-tsig-secret-alg=hmac-sha256 --rfc2136-tsig-axfr
  await_process external-dns answers "http://$EXTERNAL_DNS_HEALTH/healthz"
}

remove_external_dns() {
  stop_process external-dns
  kube delete customresourcedefinition dnsendpoints.externaldns.k8s.io --ignore-not-found >/dev/null
}
