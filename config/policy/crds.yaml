# Deleting a CRD deletes its objects without asking any policy, and cannot be undone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-crds
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        resourceNames: [etcdclusters.etcd.cluster.x-k8s.io, etcdshards.etcd.cluster.x-k8s.io]
        operations: [DELETE]
  validations:
    - expression: >-
        has(oldObject.metadata.annotations) && 'etcd.cluster.x-k8s.io/force-delete' in oldObject.metadata.annotations
        && oldObject.metadata.annotations['etcd.cluster.x-k8s.io/force-delete'] == 'true'
      reason: Forbidden
      messageExpression: >-
        'This deletes every object of the kind, in all namespaces. Once none is left, run: kubectl annotate crd '
        + oldObject.metadata.name + ' etcd.cluster.x-k8s.io/force-delete=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-crds
spec:
  policyName: capi-etcd-crds
  validationActions: [Deny]
