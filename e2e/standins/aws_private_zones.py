"""Associating private zones with VPCs. moto has neither the authorizations nor the other accounts' zones."""

from collections.abc import Callable
from datetime import UTC, datetime
from xml.etree import ElementTree

from moto.ec2.models import ec2_backends
from moto.route53.models import FakeZone
from werkzeug import Request, Response

from aws_account import hosted_zones
from aws_calls import Call, Refusal

# Region and ID.
Vpc = tuple[str, str]


def vpc_in(request: Request) -> Vpc:
    body = ElementTree.fromstring(request.get_data())
    return body.findtext("{*}VPC/{*}VPCRegion", ""), body.findtext("{*}VPC/{*}VPCId", "")


def as_xml(vpc: Vpc) -> str:
    return f"<VPC><VPCRegion>{vpc[0]}</VPCRegion><VPCId>{vpc[1]}</VPCId></VPC>"


def zone_in(request: Request) -> tuple[str, FakeZone]:
    """The zone that the path names, after its account."""
    zone_id = request.path.split("/")[3]
    for account, zone in hosted_zones():
        if zone.resource_id == zone_id:
            return account, zone
    raise Refusal(404, "NoSuchHostedZone", f"No hosted zone found with ID: {zone_id}")


def own_zone_in(request: Request, call: Call) -> FakeZone:
    account, zone = zone_in(request)
    if account != call.account:
        raise call.access_denied()
    return zone


def zones_of(vpc: Vpc) -> list[tuple[str, FakeZone]]:
    entry = {"vpc_region": vpc[0], "vpc_id": vpc[1]}
    return [(account, zone) for account, zone in hosted_zones() if entry in zone.vpcs]


def require_own(vpc: Vpc, call: Call) -> None:
    regions = ec2_backends[call.account]
    if vpc[0] not in regions or vpc[1] not in regions[vpc[0]].vpcs:
        raise Refusal(400, "InvalidVPCId", f"The VPC {vpc[1]} in region {vpc[0]} is not in account {call.account}")


class PrivateZones:
    def __init__(self) -> None:
        self._authorized: set[tuple[str, Vpc]] = set()
        self._actions: dict[str, Callable[[Request, Call], str]] = {
            "CreateVPCAssociationAuthorization": self._authorize,
            "DeleteVPCAssociationAuthorization": self._revoke,
            "ListVPCAssociationAuthorizations": self._list_authorized,
            "AssociateVPCWithHostedZone": self._associate,
            "ListHostedZonesByVPC": self._list_zones,
        }

    def serve(self, request: Request, call: Call) -> Response | None:
        """Returns None for a call that is left to moto."""
        if call.action not in self._actions:
            return None
        content = self._actions[call.action](request, call)
        return Response(f"<{call.action}Response>{content}</{call.action}Response>", mimetype="text/xml")

    def _authorize(self, request: Request, call: Call) -> str:
        zone, vpc = own_zone_in(request, call), vpc_in(request)
        self._authorized.add((zone.id, vpc))
        return f"<HostedZoneId>{zone.resource_id}</HostedZoneId>{as_xml(vpc)}"

    def _revoke(self, request: Request, call: Call) -> str:
        zone, vpc = own_zone_in(request, call), vpc_in(request)
        if (zone.id, vpc) not in self._authorized:
            raise Refusal(404, "VPCAssociationAuthorizationNotFound", f"The VPC {vpc[1]} is not authorized")
        self._authorized.remove((zone.id, vpc))
        return ""

    def _list_authorized(self, request: Request, call: Call) -> str:
        zone = own_zone_in(request, call)
        vpcs = "".join(as_xml(vpc) for zone_id, vpc in sorted(self._authorized) if zone_id == zone.id)
        return f"<HostedZoneId>{zone.resource_id}</HostedZoneId><VPCs>{vpcs}</VPCs>"

    def _associate(self, request: Request, call: Call) -> str:
        (account, zone), vpc = zone_in(request), vpc_in(request)
        require_own(vpc, call)
        if account != call.account and (zone.id, vpc) not in self._authorized:
            raise Refusal(401, "NotAuthorizedException", f"The VPC {vpc[1]} has not been authorized for this zone")
        if not zone.private_zone:
            raise Refusal(400, "PublicZoneVPCAssociation", "A public hosted zone cannot be associated with a VPC")
        if any(other.name == zone.name for _, other in zones_of(vpc)):
            raise Refusal(400, "ConflictingDomainExists", f"The VPC {vpc[1]} already has a zone {zone.name}")
        zone.add_vpc(vpc_id=vpc[1], vpc_region=vpc[0])
        submitted = f"<SubmittedAt>{datetime.now(UTC):%FT%TZ}</SubmittedAt>"
        return f"<ChangeInfo><Id>/change/CLAB</Id><Status>INSYNC</Status>{submitted}</ChangeInfo>"

    def _list_zones(self, request: Request, call: Call) -> str:
        vpc = request.args["vpcregion"], request.args["vpcid"]
        require_own(vpc, call)
        summaries = "".join(
            f"<HostedZoneSummary><HostedZoneId>{zone.resource_id}</HostedZoneId><Name>{zone.name}</Name>"
            f"<Owner><OwningAccount>{account}</OwningAccount></Owner></HostedZoneSummary>"
            for account, zone in zones_of(vpc)
        )
        return f"<HostedZoneSummaries>{summaries}</HostedZoneSummaries><MaxItems>100</MaxItems>"
