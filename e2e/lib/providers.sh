# shellcheck shell=bash
# Installs Cluster API and this provider with clusterctl. The management cluster has no nodes, so
# each manager then runs as a process, with its Deployment's arguments and ServiceAccount.

REPOSITORY=$LAB_DIR/repository
CLUSTERCTL_CONFIG=$LAB_DIR/config/cluster-api/clusterctl.yaml
WEBHOOK_HOST=127.0.0.1

# The health port of each is 100 higher.
declare -A WEBHOOK_PORTS=(
  [cluster-api]=9501 [bootstrap-kubeadm]=9502 [control-plane-kubeadm]=9503 [infrastructure-aws]=9504
)

# write_local_repository PROVIDER BUILD_FOLDER VERSION
write_local_repository() {
  local folder=$REPOSITORY/$1/$3
  mkdir -p "$folder"
  cp "$2/metadata.yaml" "$folder"
  "$VENV/bin/python" "$REPO/e2e/standins/local_webhooks.py" "https://$WEBHOOK_HOST:${WEBHOOK_PORTS[$1]}" \
    "$PKI/ca.crt" <"$2/components.yaml" >"$folder/components.yaml"
}

write_repositories() {
  local provider version
  version=$(capi_version)
  for provider in "${CAPI_PROVIDERS[@]}"; do
    write_local_repository "$provider" "$TOOLS/cluster-api/$provider" "$version"
  done
  write_repository "$REPOSITORY"

  mkdir -p "${CLUSTERCTL_CONFIG%/*}"
  cat >"$CLUSTERCTL_CONFIG" <<YAML
CLUSTER_TOPOLOGY: "true"
providers:
  - {name: cluster-api, type: CoreProvider, url: "$REPOSITORY/cluster-api/$version/components.yaml"}
  - {name: kubeadm, type: BootstrapProvider, url: "$REPOSITORY/bootstrap-kubeadm/$version/components.yaml"}
  - {name: kubeadm, type: ControlPlaneProvider, url: "$REPOSITORY/control-plane-kubeadm/$version/components.yaml"}
  - {name: aws, type: InfrastructureProvider, url: "$REPOSITORY/$CAPA/$(capa_version)/components.yaml"}
  - {name: etcd, type: AddonProvider, url: "$REPOSITORY/addon-etcd/$(provider_version)/addon-components.yaml"}
YAML
}

install_providers() {
  local version
  version=$(capi_version)
  kube apply --server-side -f "$LAB_CONFIG/cert-manager.yaml" >/dev/null
  kube wait --for condition=Established -f "$LAB_CONFIG/cert-manager.yaml" >/dev/null
  clusterctl_quietly init --core "cluster-api:$version" --bootstrap "kubeadm:$version" \
    --control-plane "kubeadm:$version" --addon "etcd:$(provider_version)"
}

clusterctl_quietly() {
  (run clusterctl "$@" --config "$CLUSTERCTL_CONFIG" --kubeconfig "$ADMIN_KUBECONFIG") &>>"$LOGS/clusterctl.log" ||
    die "clusterctl $1 failed: $(tail -n 5 "$LOGS/clusterctl.log")"
}

# adopt_deployment NAME KUBECTL_SELECTION...
# Saves the arguments of the Deployment's manager in run/NAME.args, and a kubeconfig for its
# ServiceAccount in run/NAME.kubeconfig.
adopt_deployment() {
  local saved=$LAB_DIR/run/$1 deployment namespace account token
  deployment=$(kube get deployments "${@:2}" -o json | jq -e '(.items // [.])[0]')
  namespace=$(jq -r .metadata.namespace <<<"$deployment")
  account=$(jq -r .spec.template.spec.serviceAccountName <<<"$deployment")
  token=$(kube create token "$account" --namespace "$namespace" --duration 8760h)
  print_kubeconfig "$token" "$namespace" >"$saved.kubeconfig"
  jq -r '.spec.template.spec.containers[] | select(.name == "manager") | .args[]?' <<<"$deployment" >"$saved.args"
}

start_cluster_api() {
  local provider
  for provider in "${CAPI_PROVIDERS[@]}"; do start_provider "$provider" "$TOOLS/cluster-api/$provider"; done
  for provider in "${CAPI_PROVIDERS[@]}"; do await_provider "$provider"; done
}

# start_provider PROVIDER BUILD_FOLDER
start_provider() {
  local arguments
  adopt_deployment "$SIDE$1" --all-namespaces --selector "cluster.x-k8s.io/provider=$1"
  mapfile -t arguments <"$LAB_DIR/run/$SIDE$1.args"
  start_process "$SIDE$1" KUBECONFIG="$LAB_DIR/run/$SIDE$1.kubeconfig" \
    "$LAB" internal exec_provider "$2/manager" "${arguments[@]}" \
    --leader-elect=false --diagnostics-address=0 --webhook-cert-dir="$PKI" \
    --webhook-port="${WEBHOOK_PORTS[$1]}" --health-addr="$(health_address "$1")"
}

exec_provider() {
  export_aws_environment
  enter_network network "$@"
}

await_provider() { await_process "$SIDE$1" answers "http://$(health_address "$1")/readyz"; }

health_address() { echo "127.0.0.1:$((WEBHOOK_PORTS[$1] + 100))"; }
