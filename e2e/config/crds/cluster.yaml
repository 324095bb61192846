apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: labclusters.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: LabCluster, plural: labclusters, categories: [cluster-api]}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                controlPlaneEndpoint:
                  description: The balancer over the control-plane machines. Set by the lab.
                  type: object
                  properties:
                    host: {type: string}
                    port: {type: integer}
                healthCheckPath:
                  description: The balancer asks for it over HTTPS. Without it, the check is one of TCP.
                  type: string
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
