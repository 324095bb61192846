# Moves a shipped AWS template onto the lab's infrastructure.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: Cluster}
    patch: |
      - {op: replace, path: /spec/infrastructureRef/kind, value: LabCluster}
  - target: {kind: AWSCluster}
    patch: |
      - {op: replace, path: /apiVersion, value: infrastructure.cluster.x-k8s.io/v1alpha1}
      - {op: replace, path: /kind, value: LabCluster}
      - {op: replace, path: /spec, value: {}}
  - target: {kind: AWSMachineTemplate}
    patch: |
      - {op: replace, path: /apiVersion, value: infrastructure.cluster.x-k8s.io/v1alpha1}
      - {op: replace, path: /kind, value: LabMachineTemplate}
      - {op: replace, path: /spec/template/spec, value: {}}
  - target: {kind: EtcdCluster}
    patch: |
      - {op: replace, path: /spec/machineTemplate/infrastructureRef/kind, value: LabMachineTemplate}
  # The lab has no cloud controller, no registry, and no images for CoreDNS and kube-proxy.
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: add
        path: /metadata/annotations
        value:
          controlplane.cluster.x-k8s.io/skip-coredns: ""
          controlplane.cluster.x-k8s.io/skip-kube-proxy: ""
      - {op: replace, path: /spec/machineTemplate/spec/infrastructureRef/kind, value: LabMachineTemplate}
      - {op: remove, path: /spec/kubeadmConfigSpec/clusterConfiguration/controllerManager}
      - {op: add, path: /spec/kubeadmConfigSpec/initConfiguration/skipPhases, value: [addon]}
      - {op: replace, path: /spec/kubeadmConfigSpec/initConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
      - {op: replace, path: /spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
  - target: {kind: MachineDeployment}
    patch: |
      - {op: replace, path: /spec/template/spec/infrastructureRef/kind, value: LabMachineTemplate}
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - {op: replace, path: /spec/template/spec/joinConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
