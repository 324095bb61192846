# Foreground deletion cascades to Machines and Secrets past any finalizer on the EtcdCluster, so
# the request itself has to be refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-deletion
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
  matchConstraints:
    resourceRules:
      - apiGroups: [etcd.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [etcdclusters]
        operations: [DELETE]
  variables:
    - name: annotations
      expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: inUse
      expression: >-
        'etcd.cluster.x-k8s.io/in-use' in variables.annotations
        || (has(oldObject.status) && has(oldObject.status.endpoints))
    - name: forced
      expression: >-
        'etcd.cluster.x-k8s.io/force-delete' in variables.annotations
        && variables.annotations['etcd.cluster.x-k8s.io/force-delete'] == 'true'
    - name: moving
      expression: "'clusterctl.cluster.x-k8s.io/delete-for-move' in variables.annotations"
    - name: orphaning
      expression: "has(oldObject.spec.deletionPolicy) && oldObject.spec.deletionPolicy == 'Orphan'"
    - name: foreground
      expression: >-
        (has(request.options) && has(request.options.propagationPolicy)
          && request.options.propagationPolicy == 'Foreground')
        || (has(oldObject.metadata.finalizers) && 'foregroundDeletion' in oldObject.metadata.finalizers)
  validations:
    # Evaluated once for each Cluster in the namespace.
    - expression: >-
        params.metadata.name != oldObject.spec.clusterName
        || !variables.inUse || variables.forced || variables.moving || variables.orphaning
        || has(params.metadata.deletionTimestamp)
        || has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      messageExpression: >-
        'EtcdCluster ' + oldObject.metadata.name + ' is in use, and deleting it destroys its data.'
        + ' Delete Cluster ' + oldObject.spec.clusterName + ' instead, or force it with:'
        + ' kubectl annotate etcdcluster -n ' + oldObject.metadata.namespace + ' '
        + oldObject.metadata.name + ' etcd.cluster.x-k8s.io/force-delete=true'
    - expression: >-
        params.metadata.name != oldObject.spec.clusterName
        || !variables.orphaning || !variables.foreground || !variables.inUse || variables.moving
        || has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      messageExpression: >-
        'EtcdCluster ' + oldObject.metadata.name + ' has deletionPolicy Orphan, but deletion in the'
        + ' foreground would take its Machines and Secrets. Delete it with --cascade=background.'
    # Its tenants may outlive its Cluster, and need its Machines and Secrets whole.
    - expression: >-
        !has(oldObject.spec.sharing) || !variables.foreground || variables.moving
        || !('etcd.cluster.x-k8s.io/in-use' in variables.annotations)
      reason: Forbidden
      messageExpression: >-
        'EtcdCluster ' + oldObject.metadata.name + ' is shared, and deletion in the foreground would take'
        + ' its Machines and Secrets from its tenants. Delete it with --cascade=background.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-deletion
spec:
  policyName: capi-etcd-deletion
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
