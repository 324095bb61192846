apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - ../manager
  - ../rbac
  - ../policy
labels:
  # `clusterctl move` finds CRDs by the second label, which only `clusterctl init` would add.
  - pairs:
      cluster.x-k8s.io/provider: addon-etcd
      clusterctl.cluster.x-k8s.io: ""
