# The shipped template with no balancer and no DNS.
resources:
  - ../../../../config/templates/cluster-template-proxy.yaml
components:
  - ../../infrastructure
