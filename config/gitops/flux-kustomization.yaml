# A patch for the Flux Kustomization that applies your clusters. See docs/guides/gitops.md.
# Flux tries inProgress, failed and current in that order, and waits if none is true.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: clusters
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: etcd.cluster.x-k8s.io/v1alpha1
      kind: EtcdCluster
      inProgress: >-
        status.conditions.exists(c, c.type == 'Paused' && c.status == 'True') ||
        !status.conditions.exists(c, c.type == 'Progressing' && c.observedGeneration == metadata.generation &&
          c.status == 'False' && !(c.reason in ['ClusterNotFound', 'TemplateNotFound', 'WaitingForCA', 'InternalError']))
      failed: >-
        status.conditions.exists(c, c.observedGeneration == metadata.generation && c.status == 'False' &&
          (c.type == 'Available' || (c.type == 'Progressing' && c.reason != 'Converged')))
      current: >-
        status.conditions.exists(c, c.type == 'Available' && c.observedGeneration == metadata.generation &&
          c.status == 'True')
    - apiVersion: etcd.cluster.x-k8s.io/v1alpha1
      kind: EtcdShard
      failed: >-
        status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == metadata.generation &&
          c.status == 'False' && !(c.reason in [
            'Moving', 'WaitingForStore', 'WaitingForGateway', 'WaitingForCA', 'RollingControlPlane',
            'ClusterNotFound', 'StoreNotFound', 'ControlPlaneNotFound', 'InternalError', 'Deleting']))
      current: >-
        status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == metadata.generation &&
          c.status == 'True')
    - apiVersion: etcd.cluster.x-k8s.io/v1alpha1
      kind: EtcdSnapshot
      failed: status.conditions.exists(c, c.type == 'Completed' && c.reason == 'Failed')
      current: status.conditions.exists(c, c.type == 'Completed' && c.status == 'True')
    - apiVersion: etcd.cluster.x-k8s.io/v1alpha1
      kind: EtcdRestore
      failed: status.conditions.exists(c, c.type == 'Completed' && c.reason == 'Failed')
      current: status.conditions.exists(c, c.type == 'Completed' && c.status == 'True')
