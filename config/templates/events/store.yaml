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
