# A cluster on vSphere whose control plane reaches its dedicated etcd machines through a proxy on
# each control-plane machine. Both are spread over three compute clusters.
#
# Beyond the vSphere provider's usual variables, it needs:
#   VSPHERE_REGION            the datacenter's tag in the category k8s-region
#   VSPHERE_ZONE_1, _2, _3    three compute clusters, each tagged with its own name in k8s-zone
#   VSPHERE_ZONE_1_DATASTORE  a datastore of the first, and likewise for the others
#
# CONTROL_PLANE_ENDPOINT_IP is a free address on VSPHERE_NETWORK, which kube-vip announces. If it is
# a balancer of yours over port 6443 of the control-plane machines, set VSPHERE_KUBE_VIP=false.
# Set VSPHERE_SSH_AUTHORIZED_KEY, or nobody can log in, as capv, to read a machine's journal.
#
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
  # With its gate NodeAntiAffinity on, the vSphere provider would clone no VM for an etcd Machine,
  # which belongs to neither a control plane nor a MachineSet.
  disableClusterModule: true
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
  # Such as {url: s3://backups/prod, credentialsSecretName: backups}. Without it, BackupCurrent is false.
  backup: ${ETCD_BACKUP:=null}
  machineTemplate:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: VSphereMachineTemplate
      name: "${CLUSTER_NAME}-etcd"
    users:
      - name: capv
        sudo: ALL=(ALL) NOPASSWD:ALL
        sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY:=#none}"]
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
      - path: /etc/kube-vip/pod.yaml
        content: |
          apiVersion: v1
          kind: Pod
          metadata: {name: kube-vip, namespace: kube-system}
          spec:
            hostNetwork: true
            containers:
              - name: kube-vip
                image: ghcr.io/kube-vip/kube-vip:v0.6.4
                args: [manager]
                env:
                  - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
                  - {name: port, value: "6443"}
                  - {name: vip_cidr, value: "32"}
                  - {name: vip_arp, value: "true"}
                  - {name: cp_enable, value: "true"}
                  - {name: cp_namespace, value: kube-system}
                  - {name: vip_leaderelection, value: "true"}
                  - {name: vip_leasename, value: plndr-cp-lock}
                  - {name: vip_leaseduration, value: "15"}
                  - {name: vip_renewdeadline, value: "10"}
                  - {name: vip_retryperiod, value: "2"}
                securityContext:
                  capabilities: {add: [NET_ADMIN, NET_RAW]}
                volumeMounts:
                  - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf, readOnly: true}
                  - {name: hosts, mountPath: /etc/hosts, readOnly: true}
            volumes:
              - {name: kubeconfig, hostPath: {path: KUBECONFIG_PATH, type: File}}
              - {name: hosts, hostPath: {path: /etc/kube-vip/hosts, type: File}}
      # kube-vip dials its own machine's API server by this name.
      - path: /etc/kube-vip/hosts
        content: |
          127.0.0.1 localhost kubernetes
      - path: /etc/kube-vip/install.sh
        content: |
          set -e
          # On the first machine, admin.conf gets its rights only after the address answers.
          user=admin
          if [ -f /run/kubeadm/kubeadm.yaml ]; then user=super-admin; fi
          mkdir -p /etc/kubernetes/manifests
          sed "s|KUBECONFIG_PATH|/etc/kubernetes/$user.conf|" /etc/kube-vip/pod.yaml >/etc/kubernetes/manifests/kube-vip.yaml
    users:
      - name: capv
        sudo: ALL=(ALL) NOPASSWD:ALL
        sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY:=#none}"]
    preKubeadmCommands:
      - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
      - if [ "${VSPHERE_KUBE_VIP:=true}" = true ]; then sh /etc/kube-vip/install.sh; fi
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
      users:
        - name: capv
          sudo: ALL=(ALL) NOPASSWD:ALL
          sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY:=#none}"]
      preKubeadmCommands:
        - hostnamectl set-hostname "{{ ds.meta_data.hostname }}"
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.hostname }}"
          kubeletExtraArgs:
            - {name: cloud-provider, value: external}
