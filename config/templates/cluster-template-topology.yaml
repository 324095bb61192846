# A cluster on AWS of the class in clusterclass-aws-etcd.yaml, which must be in its namespace.
#
# Beyond the AWS provider's usual variables, it needs:
#   ETCD_DNS_DOMAIN      the API servers dial etcd.CLUSTER.NAMESPACE in it; it can never change
#   ETCD_HOSTED_ZONE_ID  the Route 53 zone of that domain, which the cluster's VPC must resolve
#   MANAGEMENT_CIDR      where the management cluster's connections to the etcd machines come from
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
  topology:
    classRef:
      name: aws-etcd
    version: "${KUBERNETES_VERSION}"
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: worker
          name: md-0
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: etcdDNSDomain
        value: "${ETCD_DNS_DOMAIN}"
      - name: etcdHostedZoneID
        value: "${ETCD_HOSTED_ZONE_ID}"
      - name: etcdEvents
        value: ${ETCD_EVENTS:=false}
      - name: etcdReplicas
        value: ${ETCD_MACHINE_COUNT:=3}
      - name: etcdBackup
        value: ${ETCD_BACKUP:=""}
      - name: managementCIDR
        value: "${MANAGEMENT_CIDR}"
      - name: region
        value: "${AWS_REGION}"
      - name: vpcID
        value: ${AWS_VPC_ID:=""}
      - name: subnets
        value: ${AWS_SUBNETS:=[]}
      - name: vpcCIDR
        value: "${AWS_VPC_CIDR:=10.0.0.0/16}"
      - name: sshKeyName
        value: ${AWS_SSH_KEY_NAME:=""}
      - name: controlPlaneMachineType
        value: "${AWS_CONTROL_PLANE_MACHINE_TYPE}"
      - name: workerMachineType
        value: "${AWS_NODE_MACHINE_TYPE}"
