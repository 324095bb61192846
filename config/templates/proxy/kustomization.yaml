# All that cluster-template-proxy.yaml changes in cluster-template.yaml; hack/check-templates holds
# it to that. The template is not kustomize's output, which would lose the comments, and the quotes
# that keep a variable's value text.
resources:
  - ../cluster-template.yaml

patches:
  - target: {kind: EtcdCluster}
    patch: |
      - {op: remove, path: /spec/role}
      - {op: remove, path: /spec/endpoint}
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: replace
        path: /spec/kubeadmConfigSpec/clusterConfiguration/etcd/external/endpoints
        value: ["https://127.0.0.1:2379"]
      - op: add
        path: /spec/kubeadmConfigSpec/files
        value:
          - path: /etc/capi-etcd/install-proxy.sh
            permissions: "0600"
            contentFrom: {secret: {name: "${CLUSTER_NAME}-etcd-proxy", key: install.sh}}
      - {op: add, path: /spec/kubeadmConfigSpec/preKubeadmCommands, value: [sh /etc/capi-etcd/install-proxy.sh]}
