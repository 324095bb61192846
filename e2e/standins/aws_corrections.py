"""Where moto differs from AWS in ways that the AWS provider or this one would trip over."""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

from moto.ec2.models.security_groups import SecurityGroupRule
from moto.elbv2.exceptions import TargetGroupNotFoundError
from moto.elbv2.models import ELBv2Backend
from moto.route53.models import Route53Backend

# How Route 53 lists an asterisk. The escape is octal.
WILDCARD = r"\052"

Method = Callable[..., Any]


def describe_target_groups(self: Any, original: Method, load_balancer_arn: str | None, *rest: Any) -> Any:
    """A balancer that has no target groups is no error."""
    try:
        return original(self, load_balancer_arn, *rest)
    except TargetGroupNotFoundError:
        if load_balancer_arn:
            return []
        raise


def make_rule(
    self: Any, original: Method, backend: Any, ip_protocol: str, group_id: str, *rest: Any, **named: Any
) -> None:
    """IP-in-IP, which the AWS provider opens for Calico, has no ports."""
    has_no_ports = ip_protocol == "4"
    original(self, backend, "-1" if has_no_ports else ip_protocol, group_id, *rest, **named)
    if has_no_ports:
        self.ip_protocol = ip_protocol


def change_records(self: Any, original: Method, zone_id: str, changes: list[dict[str, Any]]) -> Any:
    """A record that was deleted can be created again. moto takes any record that sorts after it for it."""
    existing = {(each.name.rstrip("."), each.type) for each in self.get_hosted_zone(zone_id).rrsets}
    for change in changes:
        record = change["ResourceRecordSet"]
        record["Name"] = record["Name"].replace("*", WILDCARD)
        if change["Action"] == "CREATE" and (record["Name"].rstrip("."), record["Type"]) not in existing:
            change["Action"] = "UPSERT"
    return original(self, zone_id, changes)


def list_records(self: Any, original: Method, zone_id: str, start_name: str | None, **rest: Any) -> Any:
    return original(self, zone_id, start_name=start_name and start_name.replace("*", WILDCARD), **rest)


def correct_moto() -> None:
    corrections: list[tuple[type, str, Method]] = [
        (ELBv2Backend, "describe_target_groups", describe_target_groups),
        (SecurityGroupRule, "__init__", make_rule),
        (Route53Backend, "change_resource_record_sets", change_records),
        (Route53Backend, "list_resource_record_sets", list_records),
    ]
    for owner, name, correction in corrections:
        setattr(owner, name, partialmethod(correction, getattr(owner, name)))
