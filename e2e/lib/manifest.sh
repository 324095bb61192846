# shellcheck shell=bash
# Workload clusters for the lab: the shipped AWS template under a flavor's overlay.

# manifest NAME FLAVOR: `released/FLAVOR` is that flavor as the last release had it.
manifest() {
  local name=$1 overlay=$LAB_CONFIG/flavors/$2 subnets
  [[ $2 != released/* ]] || overlay=$LAB_RELEASED/source/e2e/config/flavors/${2#*/}
  [[ -d $overlay ]] || die "no flavor $2; there are: $(basename -a "$LAB_CONFIG"/flavors/* | xargs)"
  subnets=$(sed -n 's/^LAB_SUBNET_IDS=//p' "$LAB_DIR/aws.env")
  kustomize --load-restrictor LoadRestrictionsNone "$overlay" |
    run env ETCD_DNS_NAME="etcd.$name.$LAB_DNS_ZONE" LAB_SUBNET_LIST="[$subnets]" \
      ETCD_EVENTS_DNS_NAME="etcd.$name-events.$LAB_DNS_ZONE" \
      clusterctl generate cluster "$name" --from - --target-namespace default \
      --kubernetes-version "$LAB_KUBERNETES_VERSION" \
      --control-plane-machine-count "${CONTROL_PLANE_MACHINE_COUNT:-1}" \
      --worker-machine-count "${WORKER_MACHINE_COUNT:-0}"
}
