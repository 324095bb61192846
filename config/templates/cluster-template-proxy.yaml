# A cluster on AWS whose control plane reaches its dedicated etcd machines through a proxy on each
# control-plane machine. It needs no balancer and no DNS name for etcd.
#
# Beyond the AWS provider's usual variables, it needs:
#   MANAGEMENT_CIDR  where the management cluster's connections to the etcd machines and the
#                    control-plane machines come from
#
# The manager must reach the machines: name a VPC that it has a route to, with AWS_VPC_ID and
# AWS_SUBNETS, or give it --manager-address. docs/guides/aws.md has these and the other variables.
#
# Install a CNI and the AWS cloud controller manager in the new cluster yourself.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AWSCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  region: "${AWS_REGION}"
  sshKeyName: ${AWS_SSH_KEY_NAME:=""}
  controlPlaneLoadBalancer:
    loadBalancerType: nlb
    healthCheckProtocol: HTTPS
  network:
    # The keys id and subnets appear only if AWS_VPC_ID is set. For a new VPC the AWS provider fills
    # them in, and empty ones here would undo that each time the manifest is applied again.
    vpc:
      cidrBlock: "${AWS_VPC_CIDR:=10.0.0.0/16}"
      ${AWS_VPC_ID/vpc-/id: vpc-}
    ${AWS_VPC_ID/vpc-/subnets: # of vpc-}
      ${AWS_SUBNETS:=#none}
    # The etcd machines join the controlplane group, which already opens 2379 and 2380 to itself
    # and not to workers. The proxies probe 2381, and the manager dials agents and proxies on 2382.
    additionalControlPlaneIngressRules:
      - description: etcd health checks and agents
        protocol: tcp
        fromPort: 2381
        toPort: 2382
        sourceSecurityGroupRoles: [controlplane]
      - description: etcd agent
        protocol: tcp
        fromPort: 2382
        toPort: 2382
        cidrBlocks: ["${MANAGEMENT_CIDR}"]
---
apiVersion: etcd.cluster.x-k8s.io/v1alpha1
kind: EtcdCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${ETCD_MACHINE_COUNT:=3}
  version: "${ETCD_VERSION:=v3.6.17}"
  # Such as {url: s3://backups/prod, credentialsSecretName: backups}. Without it, BackupCurrent is false.
  backup: ${ETCD_BACKUP:=null}
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AWSMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      instanceType: "${AWS_ETCD_MACHINE_TYPE:=m6i.large}"
      # The workers' profile exists in every account, but must never reach backups.
      # etcd-machine-role.yaml makes one for etcd alone.
      iamInstanceProfile: "${AWS_ETCD_INSTANCE_PROFILE:=nodes.cluster-api-provider-aws.sigs.k8s.io}"
      rootVolume:
        size: ${AWS_ETCD_ROOT_VOLUME_GIB:=32}
        type: gp3
        encrypted: true
      sshKeyName: ${AWS_SSH_KEY_NAME:=""}
      additionalSecurityGroups:
        - filters:
            - name: "tag:sigs.k8s.io/cluster-api-provider-aws/cluster/${CLUSTER_NAME}"
              values: [owned]
            - name: "tag:sigs.k8s.io/cluster-api-provider-aws/role"
              values: [controlplane]
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    # The provider keeps this Secret current for new machines, which causes no rollout.
    files:
      - path: /etc/capi-etcd/install-proxy.sh
        permissions: "0600"
        contentFrom:
          secret:
            name: "${CLUSTER_NAME}-etcd-proxy"
            key: install.sh
    preKubeadmCommands:
      - sh /etc/capi-etcd/install-proxy.sh
    clusterConfiguration:
      etcd:
        external:
          endpoints: ["https://127.0.0.1:2379"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
      controllerManager:
        extraArgs:
          - {name: cloud-provider, value: external}
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      instanceType: "${AWS_CONTROL_PLANE_MACHINE_TYPE}"
      iamInstanceProfile: control-plane.cluster-api-provider-aws.sigs.k8s.io
      sshKeyName: ${AWS_SSH_KEY_NAME:=""}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-md-0"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: "${CLUSTER_NAME}-md-0"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      instanceType: "${AWS_NODE_MACHINE_TYPE}"
      iamInstanceProfile: nodes.cluster-api-provider-aws.sigs.k8s.io
      sshKeyName: ${AWS_SSH_KEY_NAME:=""}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.local_hostname }}"
          kubeletExtraArgs:
            - {name: cloud-provider, value: external}
