"""The lab's AWS account in moto: where its state is, and what it starts with."""

from ipaddress import ip_network

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.elbv2.models import ELBv2Backend, elbv2_backends
from moto.route53.models import Route53Backend, route53_backends
from moto.s3.models import s3_backends

from settings import DNS_ZONE, GATEWAY

REGION = "us-east-1"
BUCKET = "lab-backups"


def route53() -> Route53Backend:
    backend: Route53Backend = route53_backends[DEFAULT_ACCOUNT_ID]["aws"]
    return backend


def load_balancing() -> list[ELBv2Backend]:
    """One backend for each region in use."""
    return list(elbv2_backends[DEFAULT_ACCOUNT_ID].values())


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
    hosted_zone = route53().create_hosted_zone(f"{DNS_ZONE}.", private_zone=True, vpcid=vpc.id, vpcregion=REGION)
    return {
        "LAB_VPC_ID": vpc.id,
        "LAB_SUBNET_IDS": ",".join(subnet.id for subnet in subnets),
        "LAB_SECURITY_GROUP_ID": group.id,
        "LAB_HOSTED_ZONE_ID": hosted_zone.id.removeprefix("/hostedzone/"),
    }


def create_bucket() -> dict[str, str]:
    """Returns its name, under the name that `lab run` exports."""
    s3_backends[DEFAULT_ACCOUNT_ID]["aws"].create_bucket(BUCKET, REGION)
    return {"LAB_BUCKET": BUCKET}
