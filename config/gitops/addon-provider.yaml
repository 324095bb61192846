# Installs the provider through the Cluster API Operator. See docs/gitops.md.
apiVersion: v1
kind: Namespace
metadata:
  name: capi-etcd-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: operator.cluster.x-k8s.io/v1alpha2
kind: AddonProvider
metadata:
  name: etcd
  namespace: capi-etcd-system
spec:
  version: v0.1.0
  fetchConfig:
    url: https://github.com/cluster-api-provider-etcd/cluster-api-provider-etcd/releases/latest/addon-components.yaml
