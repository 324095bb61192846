"""Carries the traffic of moto's load balancers."""

import itertools
from ipaddress import ip_address

from moto.elbv2.models import ELBv2Backend, FakeListener

from aws_account import load_balancing
from aws_targets import in_service
from balancer import Balancer, Pool, Target

FIRST_IPV4 = ip_address("10.77.144.1")
FIRST_IPV6 = ip_address("fd77:0:0:1::1")


def is_address(target_id: str) -> bool:
    try:
        ip_address(target_id)
    except ValueError:
        return False
    return True


def pool_of(backend: ELBv2Backend, listener: FakeListener) -> Pool:
    action = listener.default_actions[0].data
    arn = action.get("TargetGroupArn") or action["ForwardConfig"]["TargetGroups"][0]["TargetGroupArn"]
    group = backend.target_groups.get(arn)
    if group is None:
        return Pool()
    check_port = str(group.health_check_port)
    targets = frozenset(
        Target(target["Id"], int(target["Port"]), int(check_port if check_port.isdigit() else target["Port"]))
        for target in in_service(group)
        if is_address(target["Id"])
    )
    return Pool(targets, group.health_check_protocol or "TCP", group.health_check_path or "/")


class BalancerMirror:
    def __init__(self) -> None:
        self._balancers: dict[str, Balancer] = {}
        # As on AWS, a balancer that is made again has new addresses.
        self._addresses = ([str(FIRST_IPV4 + number), str(FIRST_IPV6 + number)] for number in itertools.count())

    def sync(self) -> dict[str, list[str]]:
        """Returns the addresses behind each balancer's own DNS name."""
        names: dict[str, list[str]] = {}
        gone = set(self._balancers)
        for backend in load_balancing():
            for arn, described in backend.load_balancers.items():
                gone.discard(arn)
                if arn not in self._balancers:
                    self._balancers[arn] = Balancer(next(self._addresses))
                balancer = self._balancers[arn]
                balancer.update({int(each.port): pool_of(backend, each) for each in described.listeners.values()})
                dualstack = described.ip_address_type == "dualstack"
                names[described.dns_name] = balancer.addresses if dualstack else balancer.addresses[:1]
        for arn in gone:
            self._balancers.pop(arn).close()
        return names
