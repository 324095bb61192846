# A kubeadm patch. Without it a dead shard fails the probes, and the kubelet kills an API server
# that then cannot start. It covers eight shard stores. The shorter exclude=etcd would also hide
# the main store.
spec:
  containers:
    - name: kube-apiserver
      startupProbe:
        httpGet:
          path: &livez "/livez\
            ?exclude=etcd-override-0&exclude=etcd-override-1\
            &exclude=etcd-override-2&exclude=etcd-override-3\
            &exclude=etcd-override-4&exclude=etcd-override-5\
            &exclude=etcd-override-6&exclude=etcd-override-7"
      livenessProbe:
        httpGet:
          path: *livez
      readinessProbe:
        httpGet:
          path: "/readyz\
            ?exclude=etcd-override-0&exclude=etcd-override-readiness-0\
            &exclude=etcd-override-1&exclude=etcd-override-readiness-1\
            &exclude=etcd-override-2&exclude=etcd-override-readiness-2\
            &exclude=etcd-override-3&exclude=etcd-override-readiness-3\
            &exclude=etcd-override-4&exclude=etcd-override-readiness-4\
            &exclude=etcd-override-5&exclude=etcd-override-readiness-5\
            &exclude=etcd-override-6&exclude=etcd-override-readiness-6\
            &exclude=etcd-override-7&exclude=etcd-override-readiness-7"
