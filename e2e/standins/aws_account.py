"""The lab's AWS accounts in moto: where their state is, and what they start with."""

from functools import cache
from ipaddress import ip_network

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.elbv2.models import ELBv2Backend, elbv2_backends
from moto.iam.models import iam_backends
from moto.route53.models import FakeZone, route53_backends
from moto.s3.models import s3_backends

from settings import DNS_ZONE, GATEWAY

REGION = "us-east-1"
BUCKET = "lab-backups"
CAPA_IMAGE_ID = "ami-0ca9a000000000001"
CAPA_IMAGE_OWNER = "819546954734"


def hosted_zones() -> list[tuple[str, FakeZone]]:
    """Those of all accounts, each after its account."""
    return [(account, zone) for account, each in route53_backends.items() for zone in each["aws"].zones.values()]


def load_balancing() -> list[ELBv2Backend]:
    """One backend for each account and region in use."""
    return [backend for account in elbv2_backends.values() for backend in account.values()]


@cache
def prepare_for_capa(account: str, kubernetes_version: str) -> None:
    """Adds what the AWS provider expects to find: its public image, and the profiles that clusterawsadm makes."""
    ec2 = ec2_backends[account][REGION]
    name = f"capa-ami-ubuntu-24.04-{kubernetes_version}-1"
    ec2.amis[CAPA_IMAGE_ID] = Ami(
        ec2,
        CAPA_IMAGE_ID,
        name=name,
        owner_id=CAPA_IMAGE_OWNER,
        public=True,
        architecture="x86_64",
        virtualization_type="hvm",
    )
    for profile in ("control-plane", "nodes"):
        iam_backends[account]["aws"].create_instance_profile(f"{profile}.cluster-api-provider-aws.sigs.k8s.io", "/", [])


def create_network() -> dict[str, str]:
    """Returns the new IDs, under the names that `lab run` exports."""
    ec2 = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
    block = ip_network(f"{GATEWAY}/16", strict=False)
    vpc = ec2.create_vpc(str(block), amazon_provided_ipv6_cidr_block=True)
    ipv6_block = ip_network(vpc.get_cidr_block_association_set(ipv6=True)[0]["cidr_block"])
    subnets = [
        ec2.create_subnet(vpc.id, str(ipv4), str(ipv6), availability_zone=REGION + zone)
        for zone, ipv4, ipv6 in zip(
            "abc", block.subnets(new_prefix=18), ipv6_block.subnets(new_prefix=64), strict=False
        )
    ]
    group = ec2.create_security_group("lab", "The lab's machines and balancers", vpc.id)
    route53 = route53_backends[DEFAULT_ACCOUNT_ID]["aws"]
    hosted_zone = route53.create_hosted_zone(f"{DNS_ZONE}.", private_zone=True, vpcid=vpc.id, vpcregion=REGION)
    return {
        "LAB_ACCOUNT_ID": DEFAULT_ACCOUNT_ID,
        "LAB_VPC_ID": vpc.id,
        "LAB_SUBNET_IDS": ",".join(subnet.id for subnet in subnets),
        "LAB_SECURITY_GROUP_ID": group.id,
        "LAB_HOSTED_ZONE_ID": hosted_zone.id.removeprefix("/hostedzone/"),
    }


def create_bucket() -> dict[str, str]:
    """Returns its name, under the name that `lab run` exports."""
    s3_backends[DEFAULT_ACCOUNT_ID]["aws"].create_bucket(BUCKET, REGION)
    return {"LAB_BUCKET": BUCKET}
