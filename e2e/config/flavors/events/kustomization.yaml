# The shipped template with an events store, whose name is etcd.NAME-events in the lab's zone.
resources:
  - ../../../../config/templates/cluster-template-events.yaml
components:
  - ../../infrastructure

patches:
  - target: {kind: EtcdCluster}
    patch: |
      - {op: replace, path: /spec/endpoint/dns/route53/hostedZoneID, value: "${LAB_HOSTED_ZONE_ID}"}
      # The lab's zone is associated with its VPC from the start.
      - {op: remove, path: /spec/endpoint/dns/route53/associateVPC}
      - op: replace
        path: /spec/endpoint/loadBalancer/aws
        value:
          region: ${AWS_REGION}
          vpcID: ${LAB_VPC_ID}
          subnetIDs: ${LAB_SUBNET_LIST}
          securityGroupIDs:
            - ${LAB_SECURITY_GROUP_ID}
