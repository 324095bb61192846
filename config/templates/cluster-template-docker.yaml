# A cluster in containers, for a first try: Cluster API's Docker provider makes the machines, and the
# control plane reaches its dedicated etcd machines through a proxy on each control-plane machine.
#
# It needs no variables. The management cluster must be a kind cluster on the same host, since the
# machines join the Docker network named kind and the manager dials them there.
#
# Install a CNI in the new cluster yourself.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
    services:
      cidrBlocks: [10.128.0.0/12]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: DevCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  backend:
    docker:
      # Only labels on the containers, which show how the members are spread.
      failureDomains:
        - {name: a, controlPlane: true}
        - {name: b, controlPlane: true}
        - {name: c, controlPlane: true}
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
  # The Docker provider only writes files and runs commands, so users and dataDisk do not work.
  # etcd's data is in the container's /var, a volume that is deleted with it.
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: DevMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-etcd"
spec:
  template:
    spec:
      backend:
        docker: {}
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
        kind: DevMachineTemplate
        name: "${CLUSTER_NAME}-node"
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
      apiServer:
        # Docker Desktop reaches the API only through a port that it forwards from the host.
        certSANs: [localhost, 127.0.0.1, 0.0.0.0, host.docker.internal]
    # Each kubelet sees the host's disk, and would evict its pods when that fills up.
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-node"
spec:
  template:
    spec:
      backend:
        docker: {}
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
        kind: DevMachineTemplate
        name: "${CLUSTER_NAME}-node"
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
          kubeletExtraArgs:
            - {name: eviction-hard, value: "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"}
