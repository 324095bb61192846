"""An NLB's delays, at about a fortieth of their length. moto has none.

A new target gets no traffic for minutes, and one that was deregistered goes on getting it.
"""

import time
from functools import partialmethod
from typing import Any

from moto.elbv2.models import ELBv2Backend, FakeHealthStatus, FakeTargetGroup

from aws_corrections import Method

REGISTRATION_SECONDS = 4
DEREGISTRATION_SECONDS = 3

Target = dict[str, Any]

# When the state ends, by target group and target.
_initial: dict[tuple[str, str], float] = {}
_draining: dict[tuple[str, str], float] = {}


def is_in(state: dict[tuple[str, str], float], group: FakeTargetGroup, target: Target) -> bool:
    return state.get((group.arn, target["Id"]), 0) > time.monotonic()


def draining(group: FakeTargetGroup) -> list[Target]:
    return [target for target in group.deregistered_targets.values() if is_in(_draining, group, target)]


def in_service(group: FakeTargetGroup) -> list[Target]:
    return [target for target in [*group.targets.values(), *draining(group)] if not is_in(_initial, group, target)]


def forget_ended() -> bool:
    """Returns whether any state has ended."""
    now = time.monotonic()
    ended = [(state, key) for state in (_initial, _draining) for key, end in state.items() if end <= now]
    for state, key in ended:
        del state[key]
    return bool(ended)


def register(self: FakeTargetGroup, original: Method, targets: list[Target]) -> None:
    new = [target["Id"] for target in targets if target["Id"] not in self.targets]
    original(self, targets)
    _initial.update({(self.arn, each): time.monotonic() + REGISTRATION_SECONDS for each in new})


def deregister(self: FakeTargetGroup, original: Method, targets: list[Target]) -> None:
    original(self, targets)
    _draining.update({(self.arn, each["Id"]): time.monotonic() + DEREGISTRATION_SECONDS for each in targets})


def describe_health(self: ELBv2Backend, original: Method, arn: str, targets: list[Target]) -> list[FakeHealthStatus]:
    found: list[FakeHealthStatus] = original(self, arn, targets)
    group = self.target_groups[arn]
    for each in found:
        if is_in(_initial, group, each.target):
            each.status, each.reason = "initial", "Elb.RegistrationInProgress"
    leaving = [] if targets else draining(group)
    reason = "Target.DeregistrationInProgress"
    return found + [FakeHealthStatus(t["Id"], t["Port"], group.health_check_port, "draining", reason) for t in leaving]


def delay_targets() -> None:
    changes: list[tuple[type, str, Method]] = [
        (FakeTargetGroup, "register", register),
        (FakeTargetGroup, "deregister", deregister),
        (ELBv2Backend, "describe_target_health", describe_health),
    ]
    for owner, name, change in changes:
        setattr(owner, name, partialmethod(change, getattr(owner, name)))
