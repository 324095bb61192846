# shellcheck shell=bash
# The management cluster: etcd, an API server and the controllers that need no node.

API_SERVER=https://$LAB_IPV4:6443
API_SERVER_CA=$PKI/ca.crt
ADMIN_KUBECONFIG=$LAB_DIR/kubeconfig
# What the names of this management cluster's managers start with. pivot.sh has a second one.
# shellcheck disable=SC2034
SIDE=

kube() {
  NO_PROXY='*' in_network "$KUBERNETES_BIN/kubectl" \
    --kubeconfig "$ADMIN_KUBECONFIG" --cache-dir "$LAB_DIR/kubectl-cache" "$@"
}

# One serving certificate does for the API server and every webhook.
make_credentials() {
  local new_certificate=(openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  mkdir "$PKI"
  {
    "${new_certificate[@]}" -subj /CN=lab-ca -keyout "$PKI/ca.key" -out "$PKI/ca.crt" \
      -addext keyUsage=critical,keyCertSign
    "${new_certificate[@]}" -subj /CN=lab -keyout "$PKI/tls.key" -out "$PKI/tls.crt" \
      -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -addext basicConstraints=CA:FALSE \
      -addext "subjectAltName=IP:$LAB_IPV4,IP:127.0.0.1"
    openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/service-accounts.key"
  } 2>"$LOGS/openssl.log" || die "cannot make certificates: $(<"$LOGS/openssl.log")"
  openssl rand -hex 16 >"$PKI/admin-token"
  echo "$(<"$PKI/admin-token"),admin,admin,system:masters" >"$PKI/tokens.csv"
  print_kubeconfig "$(<"$PKI/admin-token")" default >"$LAB_DIR/kubeconfig"
}

# print_kubeconfig TOKEN NAMESPACE
print_kubeconfig() {
  cat <<YAML
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab, namespace: $2}}]
clusters: [{name: lab, cluster: {server: "$API_SERVER", certificate-authority-data: $(base64 -w0 "$API_SERVER_CA")}}]
users: [{name: lab, user: {token: "$1"}}]
YAML
}

start_management_cluster() {
  local store=http://127.0.0.1:12379
  start_in_network etcd "$DEFAULT_ETCD/etcd" --data-dir "$LAB_DIR/etcd" --unsafe-no-fsync --log-level warn \
    --listen-client-urls "$store" --advertise-client-urls "$store" --listen-peer-urls http://127.0.0.1:12380

  start_in_network kube-apiserver "$KUBERNETES_BIN/kube-apiserver" --etcd-servers "$store" \
    --bind-address "$LAB_IPV4" --advertise-address "$LAB_IPV4" --service-cluster-ip-range 10.96.0.0/16,fd96::/112 \
    --tls-cert-file "$PKI/tls.crt" --tls-private-key-file "$PKI/tls.key" --token-auth-file "$PKI/tokens.csv" \
    --service-account-issuer "$API_SERVER" --service-account-key-file "$PKI/service-accounts.key" \
    --service-account-signing-key-file "$PKI/service-accounts.key" \
    --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --audit-policy-file "$LAB_CONFIG/audit-policy.yaml" --audit-log-path "$LOGS/audit.log"
  await_process kube-apiserver answers --cacert "$PKI/ca.crt" "$API_SERVER/readyz"
}

# Once the CRDs are in: the garbage collector looks for new kinds only every 30 s.
start_kube_controllers() {
  local controllers=(
    {garbage-collector,namespace,clusterrole-aggregation,serviceaccount,validatingadmissionpolicy-status}-controller
  )
  start_in_network kube-controller-manager "$KUBERNETES_BIN/kube-controller-manager" \
    --kubeconfig "$LAB_DIR/kubeconfig" --leader-elect=false --secure-port 0 --use-service-account-credentials \
    --kube-api-qps 200 --kube-api-burst 400 "${controllers[@]/#/--controllers=}"
}
