# A namespace that is being deleted loses its Secrets and takes no new Machine. A store in it cannot be
# repaired for its tenants, be let go of, or be sure of its last backup.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-namespace
spec:
  # Without the CRD, no namespace at all could be deleted.
  failurePolicy: Ignore
  paramKind:
    apiVersion: etcd.cluster.x-k8s.io/v1alpha1
    kind: EtcdCluster
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [DELETE]
  variables:
    - name: annotations
      expression: "has(params.metadata.annotations) ? params.metadata.annotations : {}"
  validations:
    # Evaluated once for each EtcdCluster in the namespace.
    - expression: >-
        !('etcd.cluster.x-k8s.io/in-use' in variables.annotations)
        || (!has(params.spec.sharing)
          && 'etcd.cluster.x-k8s.io/force-delete' in variables.annotations
          && variables.annotations['etcd.cluster.x-k8s.io/force-delete'] == 'true')
      reason: Forbidden
      messageExpression: >-
        'EtcdCluster ' + params.metadata.name + ' is in use, and deleting its namespace destroys its data.'
        + ' Delete Cluster ' + params.spec.clusterName + ' first.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-namespace
spec:
  policyName: capi-etcd-namespace
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
