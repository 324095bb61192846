use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{IpFamily, ports};

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// The name that is published.
    pub dns: Dns,
    /// The balancer behind the name. It sends clients to ready voters only.
    pub load_balancer: LoadBalancer,
}

impl Endpoint {
    /// What clients are given. It follows from the spec alone, so it never changes.
    pub fn urls(&self) -> Vec<String> {
        vec![format!("https://{}:{}", self.dns.canonical_name(), ports::CLIENT)]
    }
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
pub struct Dns {
    /// A fully qualified name in the zone. Capitals and a final dot are ignored. Immutable.
    #[schemars(length(max = 230))]
    #[x_kube(validation = Rule::new(
        "self.matches('^([a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?[.])+[a-zA-Z]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?[.]?$')"
    ).message("name must be a DNS name such as etcd.prod.example.internal"))]
    #[x_kube(validation = Rule::new(
        "[self.lowerAscii(), self.lowerAscii() + '.'].exists(n, n == oldSelf.lowerAscii() || n == oldSelf.lowerAscii() + '.')"
    ).message("name is immutable, because the control plane has it"))]
    pub name: String,

    /// Keeps the name in Amazon Route 53.
    pub route53: Route53,
}

impl Dns {
    pub fn canonical_name(&self) -> String {
        self.name.trim_end_matches('.').to_ascii_lowercase()
    }
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
pub struct Route53 {
    /// The ID of the hosted zone. Immutable once the store exists.
    #[serde(rename = "hostedZoneID")]
    #[schemars(length(max = 44), pattern("^(/hostedzone/)?[A-Za-z0-9]{1,32}$"))]
    pub hosted_zone_id: String,
}

impl Route53 {
    pub fn zone_id(&self) -> &str {
        self.hosted_zone_id.trim_start_matches("/hostedzone/")
    }
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
pub struct LoadBalancer {
    /// An internal AWS Network Load Balancer. Unset fields come from the Cluster's AWSCluster.
    pub aws: AwsBalancer,
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AwsBalancer {
    /// The region. It cannot change once the endpoints are published.
    #[schemars(length(max = 32), pattern("^[a-z0-9-]+$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,

    /// The VPC of the machines.
    #[serde(rename = "vpcID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern("^vpc-[0-9a-z]+$"))]
    pub vpc_id: Option<String>,

    /// One subnet in each zone that has machines. The default is the AWSCluster's private subnets.
    #[serde(rename = "subnetIDs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 32), pattern("^subnet-[0-9a-z]+$")))]
    pub subnet_ids: Vec<String>,

    /// The balancer's security groups. The default is the AWSCluster's controlplane group. With no
    /// group the provider waits, because AWS cannot add one later.
    #[serde(rename = "securityGroupIDs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5), inner(length(max = 32), pattern("^sg-[0-9a-z]+$")))]
    pub security_group_ids: Vec<String>,

    /// The addresses by which the balancer reaches the machines. IPv6 makes it dual-stack. Immutable.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf").message("ipFamily is immutable"))]
    pub ip_family: IpFamily,

    /// A Secret in this namespace with the keys AccessKeyID, SecretAccessKey and optionally
    /// SessionToken, used for the balancer and for Route 53. The default is the manager's identity.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_name: Option<String>,
}
