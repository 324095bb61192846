# An ordinary cluster, with etcd on its control-plane machines.
resources:
  - ../default

patches:
  - target: {kind: KubeadmControlPlane}
    patch: |
      - {op: replace, path: /spec/kubeadmConfigSpec/clusterConfiguration/etcd, value: {local: {dataDir: /var/lib/etcd}}}
  - target: {kind: EtcdCluster}
    patch: '{$patch: delete, kind: Any, metadata: {name: any}}'
  - target: {name: ".*-etcd"}
    patch: '{$patch: delete, kind: Any, metadata: {name: any}}'
