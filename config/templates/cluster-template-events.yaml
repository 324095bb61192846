# A cluster on AWS whose control plane runs on dedicated etcd machines, with its Events in a second
# store of their own.
#
# Beyond the AWS provider's usual variables, it needs:
#   ETCD_DNS_NAME         the name that the API servers dial; it can never change
#   ETCD_EVENTS_DNS_NAME  the same for the events store
#   ETCD_HOSTED_ZONE_ID   the Route 53 zone of those names, which the cluster's VPC must resolve
#   MANAGEMENT_CIDR       where the management cluster's connections to the etcd machines come from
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
    # HTTPS would ask plain /readyz, which fails on every API server while the events store is down.
    healthCheckProtocol: TCP
  network:
    # The keys id and subnets appear only if AWS_VPC_ID is set. For a new VPC the AWS provider fills
    # them in, and empty ones here would undo that each time the manifest is applied again.
    vpc:
      cidrBlock: "${AWS_VPC_CIDR:=10.0.0.0/16}"
      ${AWS_VPC_ID/vpc-/id: vpc-}
    ${AWS_VPC_ID/vpc-/subnets: # of vpc-}
      ${AWS_SUBNETS:=#none}
    # The etcd machines and their balancer join the controlplane group, which already opens 2379
    # and 2380 to itself and not to workers.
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
  role: ControlPlane
  replicas: ${ETCD_MACHINE_COUNT:=3}
  version: "${ETCD_VERSION:=v3.6.17}"
  # Such as {url: s3://backups/prod, credentialsSecretName: backups}. Without it, BackupCurrent is false.
  backup: ${ETCD_BACKUP:=null}
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AWSMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
  endpoint:
    dns:
      name: "${ETCD_DNS_NAME}"
      route53:
        hostedZoneID: "${ETCD_HOSTED_ZONE_ID}"
        associateVPC: ${ETCD_ASSOCIATE_VPC:=true}
    loadBalancer:
      aws: {}
---
apiVersion: etcd.cluster.x-k8s.io/v1alpha1
kind: EtcdCluster
metadata:
  name: "${CLUSTER_NAME}-events"
spec:
  clusterName: "${CLUSTER_NAME}"
  role: Shard
  replicas: ${ETCD_MACHINE_COUNT:=3}
  version: "${ETCD_VERSION:=v3.6.17}"
  # No API server can start while this store is down, so an empty one is better than waiting.
  onQuorumLoss: Rebuild
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AWSMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
  endpoint:
    dns:
      name: "${ETCD_EVENTS_DNS_NAME}"
      route53:
        hostedZoneID: "${ETCD_HOSTED_ZONE_ID}"
        associateVPC: ${ETCD_ASSOCIATE_VPC:=true}
    loadBalancer:
      aws: {}
---
apiVersion: etcd.cluster.x-k8s.io/v1alpha1
kind: EtcdShard
metadata:
  name: "${CLUSTER_NAME}-events"
spec:
  clusterName: "${CLUSTER_NAME}"
  resources: [events]
  storeRef:
    name: "${CLUSTER_NAME}-events"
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
    clusterConfiguration:
      etcd:
        external:
          endpoints: ["https://${ETCD_DNS_NAME}:2379"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
      apiServer:
        extraArgs:
          - {name: etcd-servers-overrides, value: "/events#https://${ETCD_EVENTS_DNS_NAME}:2379"}
      controllerManager:
        extraArgs:
          - {name: cloud-provider, value: external}
    files:
      - path: /etc/kubernetes/patches/kube-apiserver-shards+strategic.yaml
        content: |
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
    initConfiguration:
      patches:
        directory: /etc/kubernetes/patches
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
    joinConfiguration:
      patches:
        directory: /etc/kubernetes/patches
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
