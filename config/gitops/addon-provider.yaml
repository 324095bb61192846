# Installs the provider through the Cluster API Operator. See docs/guides/gitops.md.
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
    # The GitHub repository of the release. The copy among its assets has that filled in.
    url: https://github.com/OWNER/REPOSITORY/releases/latest/addon-components.yaml
