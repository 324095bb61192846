# shellcheck shell=bash
# Makes the lab ready for the fleet benchmark, which simulates machines. Only `up` undoes it.

# The benchmark answers for every address of the first. Packets to the second vanish.
FLEET_NETWORK=10.78.0.0/16
FLEET_SILENT_NETWORK=10.79.0.0/16

prepare_fleet() {
  local process crd
  is_running infrastructure || die "this lab has had a fleet; start a new one with: e2e/lab up"
  # With thousands of Machines, these would take the CPU that the manager is measured on.
  for process in "$MANAGER" "${CAPI_PROVIDERS[@]}" kube-controller-manager infrastructure service_balancers; do
    stop_process "$process"
  done
  kube delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all >/dev/null
  # The API server converts each object for its cache of every served version, through a webhook.
  for crd in {clusters,machines,kubeadmcontrolplanes.controlplane}.cluster.x-k8s.io; do
    kube get customresourcedefinition "$crd" -o json |
      jq '.spec.conversion = {strategy: "None"} | .spec.versions |= map(select(.storage))' |
      kube replace -f - >/dev/null
  done
  in_network ip route add local "$FLEET_NETWORK" dev lo
  in_network ip route add blackhole "$FLEET_SILENT_NETWORK"
  start_manager
}
