"""Gives each LabCluster its failure domains, and a balancer over its control-plane machines."""

import itertools
from collections.abc import Iterator
from ipaddress import ip_address

from balancer import Balancer, Pool, Target
from kube import Key, Object, Watch, key_of
from settings import LAB_DIR, PIVOT

API_SERVER_PORT = 6443
FIRST_ADDRESS = ip_address("10.77.128.1")
STATUS = {
    "initialization": {"provisioned": True},
    "failureDomains": [{"name": f"zone-{zone}", "controlPlane": True} for zone in "abc"],
}


def addresses(machine: Object) -> list[str]:
    reported = [entry["address"] for entry in machine.get("status", {}).get("addresses", [])]
    # Just after a move, a Machine has no status.
    file = LAB_DIR / "machines" / "_".join(key_of(machine)) / "addresses"
    return file.read_text().split() if not reported and "providerID" in machine["spec"] and file.exists() else reported


class LabClusters:
    def __init__(self, watch: Watch, machines: Watch) -> None:
        self.watch = watch
        self._machines = machines
        self._balancers: dict[Key, Balancer] = {}
        self._numbers = itertools.count()

    def apply(self, resource: Object, cluster: Object) -> None:
        # A balancer outlives a move, in the first management cluster's process.
        if not PIVOT:
            self._balance(resource, cluster)
        if resource.get("status") != STATUS:
            self.watch.api.patch(resource, status=STATUS)

    def _balance(self, resource: Object, cluster: Object) -> None:
        key = key_of(resource)
        endpoint = resource.get("spec", {}).get("controlPlaneEndpoint")
        if key not in self._balancers:
            address = endpoint["host"] if endpoint else str(FIRST_ADDRESS + next(self._numbers))
            self._balancers[key] = Balancer([address])
        balancer = self._balancers[key]
        targets, path = frozenset(self._targets(cluster)), resource.get("spec", {}).get("healthCheckPath")
        balancer.update({API_SERVER_PORT: Pool(targets, "HTTPS", path) if path else Pool(targets)})
        if not endpoint:
            endpoint = {"host": balancer.addresses[0], "port": API_SERVER_PORT}
            self.watch.api.patch(resource, spec={"controlPlaneEndpoint": endpoint})

    def delete(self, resource: Object) -> None:
        if balancer := self._balancers.pop(key_of(resource), None):
            balancer.close()

    def _targets(self, cluster: Object) -> Iterator[Target]:
        for (namespace, _), machine in self._machines.objects.items():
            in_cluster = (namespace, machine["spec"]["clusterName"]) == key_of(cluster)
            if in_cluster and "cluster.x-k8s.io/control-plane" in machine["metadata"].get("labels", {}):
                for address in addresses(machine)[:1]:
                    yield Target(address, API_SERVER_PORT, API_SERVER_PORT)
