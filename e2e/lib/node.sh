# shellcheck shell=bash
# A node for the management cluster, and the controllers that make Pods of Deployments. There is no
# scheduler, so only a Pod that names the node runs. It must use the host's network.

NODE=lab/management-node

# start_node [IMAGE_ARCHIVE]
start_node() {
  local controllers=({deployment,replicaset,root-ca-certificate-publisher}-controller)
  stop_node
  (create_machine "$NODE" "" IPv4 0 on <<<$'#cloud-config\n{}' >/dev/null)
  retry 120 on_node test -e /var/lib/cloud/instance/boot-finished || die "$NODE has not finished booting"
  on_node install -D -m 600 /dev/stdin /etc/kubernetes/kubelet.conf <"$LAB_DIR/kubeconfig"
  on_node install -D -m 644 /dev/stdin /var/lib/kubelet/config.yaml \
    <<<$'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration'
  # With that flag, kubelet wants a client certificate in place of the token.
  on_node sed -i /--bootstrap-kubeconfig/d /etc/systemd/system/kubelet.service
  on_node sh -ec 'systemctl daemon-reload; systemctl start containerd kubelet'
  (($# == 0)) || on_node ctr --namespace k8s.io images import - <"$1" >/dev/null
  start_in_network pod-controllers "$KUBERNETES_BIN/kube-controller-manager" \
    --kubeconfig "$LAB_DIR/kubeconfig" --leader-elect=false --secure-port 0 "${controllers[@]/#/--controllers=}"
  retry 60 kube wait --for condition=Ready --timeout 1s "node/${NODE#*/}" &>/dev/null ||
    die "$NODE is not Ready: $(on_node journalctl --unit kubelet --lines 20)"
}

stop_node() {
  local namespace name
  stop_process pod-controllers
  (destroy_machine "$NODE")
  kube delete replicasets --all --all-namespaces >/dev/null
  # Nobody is left to count the Pods, and `clusterctl upgrade` waits for none.
  kube get deployments --all-namespaces --no-headers -o custom-columns=:metadata.namespace,:metadata.name |
    while read -r namespace name; do
      kube patch deployment "$name" --namespace "$namespace" --subresource status --type merge -p '{"status":null}' >/dev/null
    done
  # No kubelet is left to confirm that they have ended.
  kube delete pods --all --all-namespaces --force &>/dev/null
  kube delete node "${NODE#*/}" --ignore-not-found >/dev/null
}

on_node() (on_machine "$NODE" machine_exec "$@")
