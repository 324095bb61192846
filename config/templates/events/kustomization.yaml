# All that cluster-template-events.yaml changes in cluster-template.yaml; hack/check-templates holds
# it to that.
resources:
  - ../cluster-template.yaml
  - store.yaml

patches:
  - target: {kind: AWSCluster}
    patch: |
      - {op: replace, path: /spec/controlPlaneLoadBalancer/healthCheckProtocol, value: TCP}
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: add
        path: /spec/kubeadmConfigSpec/clusterConfiguration/apiServer
        value:
          extraArgs:
            - {name: etcd-servers-overrides, value: "/events#https://${ETCD_EVENTS_DNS_NAME}:2379"}
      - op: add
        path: /spec/kubeadmConfigSpec/files
        value:
          - {path: /etc/kubernetes/patches/kube-apiserver-shards+strategic.yaml, content: ""}
      - {op: add, path: /spec/kubeadmConfigSpec/initConfiguration/patches, value: {directory: /etc/kubernetes/patches}}
      - {op: add, path: /spec/kubeadmConfigSpec/joinConfiguration/patches, value: {directory: /etc/kubernetes/patches}}

# The ConfigMap only carries the patch's text into that file.
configMapGenerator:
  - name: probes
    files:
      - patch=../../patches/kube-apiserver-shards+strategic.yaml
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  - source: {kind: ConfigMap, name: probes, fieldPath: data.patch}
    targets:
      - select: {kind: KubeadmControlPlane}
        fieldPaths: [spec.kubeadmConfigSpec.files.0.content]
