# No hook holds an InfraMachine. The garbage collector would delete it in a foreground cascade, and the
# namespace controller with its namespace, before the last backup. Cluster API deletes it in its turn.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-machines
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: etcd.cluster.x-k8s.io/name, operator: Exists}
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [DELETE]
        scope: Namespaced
  matchConditions:
    - name: infra-machine
      expression: "request.kind.kind.endsWith('Machine') && request.kind.group != 'cluster.x-k8s.io'"
    - name: cascade
      expression: >-
        request.userInfo.username in ['system:kube-controller-manager',
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:namespace-controller']
  validations:
    # In a cascade, the collector first takes the EtcdCluster off its owners.
    - expression: >-
        has(oldObject.metadata.deletionTimestamp) || !has(oldObject.metadata.ownerReferences)
        || !oldObject.metadata.ownerReferences.exists(owner, owner.kind in ['EtcdCluster', 'Machine'])
      reason: Forbidden
      messageExpression: >-
        oldObject.metadata.name + ' holds the data of an etcd member, so only its Machine or you may delete it.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-machines
spec:
  policyName: capi-etcd-machines
  validationActions: [Deny]
