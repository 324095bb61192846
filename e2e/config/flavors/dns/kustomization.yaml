# Three names in Route 53, and no balancer.
resources:
  - ../default

patches:
  - target: {kind: EtcdCluster}
    patch: |
      - {op: remove, path: /spec/endpoint/loadBalancer}
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: replace
        path: /spec/kubeadmConfigSpec/clusterConfiguration/etcd/external/endpoints
        value:
          - https://a.${ETCD_DNS_NAME}:2379
          - https://b.${ETCD_DNS_NAME}:2379
          - https://c.${ETCD_DNS_NAME}:2379
