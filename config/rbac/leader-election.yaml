apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capi-etcd-leader-election
  namespace: capi-etcd-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capi-etcd-leader-election
  namespace: capi-etcd-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capi-etcd-leader-election
subjects:
  - kind: ServiceAccount
    name: capi-etcd-manager
    namespace: capi-etcd-system
