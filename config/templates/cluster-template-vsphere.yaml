# A cluster on vSphere whose control plane reaches its dedicated etcd machines through a proxy on
# each control-plane machine. Both are spread over three compute clusters.
#
# Beyond the vSphere provider's usual variables, it needs:
#   VSPHERE_REGION            the datacenter's tag in the category k8s-region
#   VSPHERE_ZONE_1, _2, _3    three compute clusters, each tagged with its own name in k8s-zone
#   VSPHERE_ZONE_1_DATASTORE  a datastore of the first, and likewise for the others
#
# CONTROL_PLANE_ENDPOINT_IP must be a balancer of yours over port 6443 of the control-plane machines.
# Install a CNI and the vSphere cloud provider in the new cluster yourself.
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
    kind: VSphereCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-vsphere"
# Block scalars keep quotes and backslashes as they are.
stringData:
  username: |-
    ${VSPHERE_USERNAME}
  password: |-
    ${VSPHERE_PASSWORD}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereFailureDomain
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.1"
spec:
  region: {type: Datacenter, tagCategory: k8s-region, name: "${VSPHERE_REGION}"}
  zone: {type: ComputeCluster, tagCategory: k8s-zone, name: "${VSPHERE_ZONE_1}"}
  topology:
    datacenter: "${VSPHERE_DATACENTER}"
    computeCluster: "${VSPHERE_ZONE_1}"
    datastore: "${VSPHERE_ZONE_1_DATASTORE}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereDeploymentZone
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.1"
  labels:
    etcd.cluster.x-k8s.io/zone-of: "${NAMESPACE}.${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  failureDomain: "${NAMESPACE}.${CLUSTER_NAME}.1"
  controlPlane: true
  placementConstraint:
    resourcePool: "/${VSPHERE_DATACENTER}/host/${VSPHERE_ZONE_1}/Resources"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereFailureDomain
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.2"
spec:
  region: {type: Datacenter, tagCategory: k8s-region, name: "${VSPHERE_REGION}"}
  zone: {type: ComputeCluster, tagCategory: k8s-zone, name: "${VSPHERE_ZONE_2}"}
  topology:
    datacenter: "${VSPHERE_DATACENTER}"
    computeCluster: "${VSPHERE_ZONE_2}"
    datastore: "${VSPHERE_ZONE_2_DATASTORE}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereDeploymentZone
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.2"
  labels:
    etcd.cluster.x-k8s.io/zone-of: "${NAMESPACE}.${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  failureDomain: "${NAMESPACE}.${CLUSTER_NAME}.2"
  controlPlane: true
  placementConstraint:
    resourcePool: "/${VSPHERE_DATACENTER}/host/${VSPHERE_ZONE_2}/Resources"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereFailureDomain
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.3"
spec:
  region: {type: Datacenter, tagCategory: k8s-region, name: "${VSPHERE_REGION}"}
  zone: {type: ComputeCluster, tagCategory: k8s-zone, name: "${VSPHERE_ZONE_3}"}
  topology:
    datacenter: "${VSPHERE_DATACENTER}"
    computeCluster: "${VSPHERE_ZONE_3}"
    datastore: "${VSPHERE_ZONE_3_DATASTORE}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereDeploymentZone
metadata:
  name: "${NAMESPACE}.${CLUSTER_NAME}.3"
  labels:
    etcd.cluster.x-k8s.io/zone-of: "${NAMESPACE}.${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  failureDomain: "${NAMESPACE}.${CLUSTER_NAME}.3"
  controlPlane: true
  placementConstraint:
    resourcePool: "/${VSPHERE_DATACENTER}/host/${VSPHERE_ZONE_3}/Resources"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
  identityRef:
    kind: Secret
    name: "${CLUSTER_NAME}-vsphere"
  controlPlaneEndpoint:
    host: "${CONTROL_PLANE_ENDPOINT_IP}"
    port: 6443
  failureDomainSelector:
    matchLabels:
      etcd.cluster.x-k8s.io/zone-of: "${NAMESPACE}.${CLUSTER_NAME}"
---
apiVersion: etcd.cluster.x-k8s.io/v1alpha1
kind: EtcdCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${ETCD_MACHINE_COUNT:=3}
  version: "${ETCD_VERSION:=v3.6.17}"
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: VSphereMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      folder: "${VSPHERE_FOLDER}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      template: "${VSPHERE_TEMPLATE}"
      # A linked clone ignores diskGiB, and its delta disk slows etcd's writes.
      cloneMode: fullClone
      numCPUs: 2
      memoryMiB: 8192
      diskGiB: 40
      network:
        devices:
          - networkName: "${VSPHERE_NETWORK}"
            dhcp4: true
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
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}-node"
  kubeadmConfigSpec:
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
    files:
      - path: /etc/capi-etcd/install-proxy.sh
        permissions: "0600"
        contentFrom:
          secret:
            name: "${CLUSTER_NAME}-etcd-proxy"
            key: install.sh
    preKubeadmCommands:
      - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
      - sh /etc/capi-etcd/install-proxy.sh
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.hostname }}"
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.hostname }}"
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-node"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      folder: "${VSPHERE_FOLDER}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      template: "${VSPHERE_TEMPLATE}"
      cloneMode: linkedClone
      numCPUs: 2
      memoryMiB: 8192
      network:
        devices:
          - networkName: "${VSPHERE_NETWORK}"
            dhcp4: true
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
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}-node"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      preKubeadmCommands:
        - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.hostname }}"
          kubeletExtraArgs:
            - {name: cloud-provider, value: external}
