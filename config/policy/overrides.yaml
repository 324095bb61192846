# API servers without a shard's override see none of its objects, and write new ones to the main store.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-overrides
spec:
  # Without the CRD, no control plane at all could be changed.
  failurePolicy: Ignore
  paramKind:
    apiVersion: etcd.cluster.x-k8s.io/v1alpha1
    kind: EtcdShard
  matchConstraints:
    resourceRules:
      - apiGroups: [controlplane.cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [kubeadmcontrolplanes]
        operations: [UPDATE]
  variables:
    # The flag's entries, before and after.
    - name: entries
      expression: >-
        [oldObject, object].map(version,
          version.spec.?kubeadmConfigSpec.?clusterConfiguration.?apiServer.?extraArgs.orValue([])
            .filter(flag, flag.name == 'etcd-servers-overrides').map(flag, string(flag.value))
            .join(',').split(',').map(entry, entry.trim()))
    - name: needed
      expression: "string(params.?status.?overrides.orValue('')).split(',').filter(entry, entry != '' && !entry.startsWith('/events#'))"
  validations:
    # Evaluated once for each EtcdShard in the namespace. One with our finalizer has been admitted.
    - expression: >-
        oldObject.metadata.?labels[?'cluster.x-k8s.io/cluster-name'].orValue('') != params.spec.clusterName
        || !('etcd.cluster.x-k8s.io/protect' in params.metadata.?finalizers.orValue([]))
        || (has(params.metadata.deletionTimestamp) && oldObject.?status.?replicas.orValue(0) == 0)
        || variables.needed.all(needed, needed in variables.entries[1]
          || variables.entries[0].all(old, !old.startsWith(needed.split('#')[0] + '#') || old in variables.entries[1]))
      reason: Forbidden
      messageExpression: >-
        'The objects in EtcdShard ' + params.metadata.name + ' would vanish from the cluster. Keep this in the'
        + ' etcd-servers-overrides of the API servers: ' + variables.needed.join(',')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-overrides
spec:
  policyName: capi-etcd-overrides
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
