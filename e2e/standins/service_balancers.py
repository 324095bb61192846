"""Usage: service_balancers.py API_SERVER

The management cluster's default load balancer controller. It gives each Service of type
LoadBalancer that has no class an address, and forwards from there as kube-proxy would.
"""

import itertools
import logging
import sys
import threading
from ipaddress import ip_address

from balancer import Balancer, Pool, Target
from kube import RETRY_SECONDS, Api, Object, Watch, key_of
from settings import LOG_FORMAT

FIRST_ADDRESSES = {"IPv4": ip_address("10.77.160.1"), "IPv6": ip_address("fd77:0:0:1::1:1")}


def is_ours(service: Object) -> bool:
    return service["spec"]["type"] == "LoadBalancer" and "loadBalancerClass" not in service["spec"]


def belongs_to(service: Object, endpoint_slice: Object) -> bool:
    metadata = endpoint_slice["metadata"]
    owner = metadata["namespace"], metadata.get("labels", {}).get("kubernetes.io/service-name")
    return owner == key_of(service) and endpoint_slice["addressType"] in service["spec"]["ipFamilies"]


def pool_of(port: Object, slices: list[Object]) -> Pool:
    """The ready endpoints, or else those that still serve while they terminate."""
    ready, terminating = set(), set()
    for endpoint_slice in slices:
        for offered in endpoint_slice.get("ports") or []:
            if (offered.get("name", ""), offered["protocol"]) != (port.get("name", ""), "TCP") or "port" not in offered:
                continue
            for endpoint in endpoint_slice.get("endpoints") or []:
                target = Target(endpoint["addresses"][0], offered["port"], offered["port"])
                conditions = endpoint.get("conditions", {})
                if conditions.get("ready", True):
                    ready.add(target)
                elif conditions.get("serving", True) and conditions.get("terminating"):
                    terminating.add(target)
    return Pool(frozenset(ready or terminating), check_protocol=None)


class Controller:
    def __init__(self, server: str) -> None:
        self._changed = threading.Event()
        self._services = Watch(Api(server, "v1", "services"), self._changed.set)
        self._slices = Watch(Api(server, "discovery.k8s.io/v1", "endpointslices"), self._changed.set)
        # By UID, so that a Service that is made again has a new address.
        self._balancers: dict[str, Balancer] = {}
        self._numbers = itertools.count()

    def run(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            services = {each["metadata"]["uid"]: each for each in self._services.objects.values() if is_ours(each)}
            for uid in self._balancers.keys() - services.keys():
                self._balancers.pop(uid).close()
            for uid, service in services.items():
                try:
                    self._apply(uid, service)
                except Exception as error:
                    logging.warning("will retry Service %s: %r", "/".join(key_of(service)), error)
                    threading.Timer(RETRY_SECONDS, self._changed.set).start()

    def _apply(self, uid: str, service: Object) -> None:
        spec = service["spec"]
        if uid not in self._balancers:
            number = next(self._numbers)
            self._balancers[uid] = Balancer([str(FIRST_ADDRESSES[family] + number) for family in spec["ipFamilies"]])
        balancer = self._balancers[uid]
        slices = [each for each in self._slices.objects.values() if belongs_to(service, each)]
        balancer.update({port["port"]: pool_of(port, slices) for port in spec["ports"] if port["protocol"] == "TCP"})
        ingress = [{"ip": address, "ipMode": "VIP"} for address in balancer.addresses]
        if service["status"]["loadBalancer"].get("ingress") != ingress:
            self._services.api.patch(service, status={"loadBalancer": {"ingress": ingress}})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    Controller(*sys.argv[1:]).run()
