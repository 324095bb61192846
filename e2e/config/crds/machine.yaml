apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: labmachines.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: LabMachine, plural: labmachines, categories: [cluster-api]}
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
              default: {}
              properties:
                providerID:
                  description: Set by the lab.
                  type: string
                ipFamily:
                  description: Which addresses the machine gets. IPv4 if unset.
                  type: string
                  enum: [IPv4, IPv6, DualStack]
                neverBoots:
                  description: The machine gets a provider ID and addresses, but is not started.
                  type: boolean
                neverProvisioned:
                  description: The machine boots and reports addresses, but no provider ID and no readiness.
                  type: boolean
                stuckBecause:
                  description: While this is set, no machine is made, and the Ready condition has it as its message.
                  type: string
                reports:
                  description: Decoy reports first an address that leads nowhere. Wrong reports no other.
                  type: string
                  enum: [Decoy, Wrong]
                emulated:
                  description: The machine is a QEMU guest of this architecture, with a kernel of its own.
                  type: string
                  enum: [amd64, arm64]
                dataDisk:
                  description: A blank block device, /dev/labdata in the machine.
                  type: object
                  required: [sizeMiB]
                  properties:
                    sizeMiB: {type: integer, minimum: 1}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
