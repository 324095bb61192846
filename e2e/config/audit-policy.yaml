# Records the manager's writes, so that a scenario can show that a converged cluster causes none.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: ["system:serviceaccount:capi-etcd-system:capi-etcd-manager"]
    verbs: [create, update, patch, delete, deletecollection]
