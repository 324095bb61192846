# etcd for applications: a Cluster that has no control plane and no workers.
resources:
  - ../default

patches:
  - target: {kind: Cluster}
    patch: |
      - {op: remove, path: /spec/controlPlaneRef}
  - target: {kind: EtcdCluster}
    patch: |
      - {op: replace, path: /spec/role, value: Standalone}
  - target: {name: ".*-(control-plane|md-0)"}
    patch: '{$patch: delete, kind: Any, metadata: {name: any}}'
