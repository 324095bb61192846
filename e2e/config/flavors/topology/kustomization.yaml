# The shipped class, on the lab's infrastructure, and a Cluster of it with an events store.
resources:
  - ../../../../config/templates/clusterclass-aws-etcd.yaml
  - ../../../../config/templates/cluster-template-topology.yaml

patches:
  - target: {kind: Cluster}
    patch: |
      - op: replace
        path: /spec/topology/variables
        value:
          - {name: etcdDNSDomain, value: "${LAB_DNS_ZONE}"}
          - {name: etcdHostedZoneID, value: "${LAB_HOSTED_ZONE_ID}"}
          - {name: etcdEvents, value: true}
          - {name: etcdReplicas, value: "${ETCD_MACHINE_COUNT:=3}"}
          - {name: etcdBackup, value: ""}
          - {name: managementCIDR, value: 10.77.0.0/24}
          - {name: region, value: "${AWS_REGION}"}
  - target: {kind: ClusterClass}
    patch: |
      - {op: test, path: /spec/patches/2/name, value: aws}
      - {op: remove, path: /spec/patches/2}
      - {op: test, path: /spec/patches/2/name, value: aws-new-vpc}
      - {op: remove, path: /spec/patches/2}
      - {op: test, path: /spec/patches/2/name, value: aws-existing-vpc}
      - {op: remove, path: /spec/patches/2}
      - op: replace
        path: /spec/infrastructure/templateRef
        value: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: LabClusterTemplate, name: aws-etcd}
      - op: replace
        path: /spec/controlPlane/machineInfrastructure/templateRef
        value: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: LabMachineTemplate, name: aws-etcd-control-plane}
      - op: replace
        path: /spec/workers/machineDeployments/0/infrastructure/templateRef
        value: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: LabMachineTemplate, name: aws-etcd-worker}
      # The lab has no cloud controller, no registry, and no images for CoreDNS and kube-proxy.
      - op: add
        path: /spec/controlPlane/metadata
        value:
          annotations:
            controlplane.cluster.x-k8s.io/skip-coredns: ""
            controlplane.cluster.x-k8s.io/skip-kube-proxy: ""
  - target: {kind: KubeadmControlPlaneTemplate}
    patch: |
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager}
      - {op: add, path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/skipPhases, value: [addon]}
      - {op: replace, path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
      - {op: replace, path: /spec/template/spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
  - target: {kind: AWSClusterTemplate}
    patch: |
      - {op: replace, path: /apiVersion, value: infrastructure.cluster.x-k8s.io/v1alpha1}
      - {op: replace, path: /kind, value: LabClusterTemplate}
      - {op: replace, path: /spec/template/spec, value: {}}
  - target: {kind: AWSMachineTemplate}
    patch: |
      - {op: replace, path: /apiVersion, value: infrastructure.cluster.x-k8s.io/v1alpha1}
      - {op: replace, path: /kind, value: LabMachineTemplate}
      - {op: replace, path: /spec/template/spec, value: {}}
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - {op: replace, path: /spec/template/spec/joinConfiguration/nodeRegistration, value: {imagePullPolicy: Never}}
  - target: {kind: EtcdClusterTemplate}
    patch: |
      - {op: replace, path: /spec/template/spec/machineTemplate/infrastructureRef/kind, value: LabMachineTemplate}
      # The lab's zone is associated with its VPC from the start.
      - {op: remove, path: /spec/template/spec/endpoint/dns/route53/associateVPC}
      - op: replace
        path: /spec/template/spec/endpoint/loadBalancer/aws
        value:
          region: ${AWS_REGION}
          vpcID: ${LAB_VPC_ID}
          subnetIDs: ${LAB_SUBNET_LIST}
          securityGroupIDs:
            - ${LAB_SECURITY_GROUP_ID}
