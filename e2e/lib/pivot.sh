# shellcheck shell=bash
# A second management cluster, for `clusterctl move`: a workload cluster with the providers installed.
# Its nodes run no pods either, so a second set of managers runs as processes, named pivot-*.

PIVOT=$LAB_DIR/pivot
PIVOT_PORT_OFFSET=10

# in_pivot FUNCTION [ARGUMENT...]: runs one of the lab's functions against that cluster.
# shellcheck disable=SC2034,SC2004 # Those functions read these, and WEBHOOK_PORTS is associative.
in_pivot() {
  local SIDE=pivot- ADMIN_KUBECONFIG=$PIVOT/kubeconfig API_SERVER_CA=$PIVOT/ca.crt API_SERVER provider
  local REPOSITORY=$PIVOT/repository CLUSTERCTL_CONFIG=$PIVOT/clusterctl.yaml WEBHOOK_HOST=$LAB_IPV4
  [[ -f $ADMIN_KUBECONFIG ]] || die "there is no second management cluster; start it with: e2e/lab pivot start CLUSTER"
  API_SERVER=$(kube config view -o 'jsonpath={.clusters[0].cluster.server}')
  for provider in "${!WEBHOOK_PORTS[@]}"; do
    WEBHOOK_PORTS[$provider]=$((${WEBHOOK_PORTS[$provider]} + PIVOT_PORT_OFFSET))
  done
  "$@"
}

# start_pivot CLUSTER
start_pivot() {
  local kubeconfig
  kubeconfig=$(kube get secret "$1-kubeconfig" -o 'jsonpath={.data.value}')
  stop_pivot
  mkdir "$PIVOT"
  base64 -d <<<"$kubeconfig" >"$PIVOT/kubeconfig"
  in_pivot furnish_pivot
}

furnish_pivot() {
  kube config view --raw -o 'jsonpath={.clusters[0].cluster.certificate-authority-data}' | base64 -d >"$API_SERVER_CA"
  write_repositories
  kustomize "$LAB_CONFIG/crds" | kube apply --server-side -f - >/dev/null
  install_providers
  idle_deployments
  start_pivot_infrastructure
  start_cluster_api
  adopt_deployment "$SIDE$MANAGER" "$MANAGER" --namespace "$MANAGER_NAMESPACE"
  start_pivot_manager
}

# Their Pods would only wait for images.
idle_deployments() {
  local namespace name
  kube get deployments --all-namespaces --selector cluster.x-k8s.io/provider -o json |
    jq -r '.items[].metadata | "\(.namespace) \(.name)"' | while read -r namespace name; do
    kube scale deployment "$name" --namespace "$namespace" --replicas 0 >/dev/null
  done
}

start_pivot_infrastructure() {
  kube apply -f "$LAB_CONFIG/pivot-admin.yaml" >/dev/null
  kube create token lab --namespace kube-system --duration 8760h >"$PIVOT/admin-token"
  start_in_network "${SIDE}infrastructure" LAB_DIR="$LAB_DIR" LAB_IPV4="$LAB_IPV4" LAB_DNS_ZONE="$LAB_DNS_ZONE" \
    LAB_PIVOT="$PIVOT" "$VENV/bin/python" -B "$REPO/e2e/standins/infrastructure.py" "$LAB" "$API_SERVER"
}

start_pivot_manager() { start_replica "$SIDE$MANAGER" "$PIVOT_PORT_OFFSET"; }

stop_pivot_manager() { stop_process "$SIDE$MANAGER"; }

stop_pivot() {
  local name
  for name in "$MANAGER" infrastructure "${CAPI_PROVIDERS[@]}"; do stop_process "pivot-$name"; done
  rm -rf "$PIVOT"
}
