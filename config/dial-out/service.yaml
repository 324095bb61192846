# An example of how to expose the manager's listener, for machines that it has no route to. Add
# whatever your load balancer needs, and keep the address private if you can.
apiVersion: v1
kind: Service
metadata:
  name: capi-etcd-manager-calls
  namespace: capi-etcd-system
spec:
  type: LoadBalancer
  # Keeps callers' addresses, by which the manager limits their rate.
  externalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: capi-etcd-manager
  ports:
    - name: calls
      port: 2382
      targetPort: calls
