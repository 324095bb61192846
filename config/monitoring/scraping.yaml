apiVersion: v1
kind: Service
metadata:
  name: capi-etcd-manager-metrics
  labels:
    app.kubernetes.io/name: capi-etcd-manager
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: capi-etcd-manager
  ports:
    - name: metrics
      port: 9440
      targetPort: health
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: capi-etcd-manager
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: capi-etcd-manager
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 30s
      # The label `namespace` is the EtcdCluster's, and would be overwritten with the manager's.
      honorLabels: true
