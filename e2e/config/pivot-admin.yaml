# Who the lab's infrastructure provider is in a second management cluster.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lab, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: lab, namespace: kube-system}]
