use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use super::{Dns, LoadBalancer};
use crate::domain::ports;

/// Without a balancer, these go in front of the DNS name, whatever the number of members.
const MEMBER_LABELS: [&str; 3] = ["a", "b", "c"];

#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.dns) || !has(self.loadBalancer)")
    .message("loadBalancer needs dns, because a balancer's own address changes when it is made again"))]
#[x_kube(validation = Rule::new("has(self.dns) == has(oldSelf.dns) && has(self.loadBalancer) == has(oldSelf.loadBalancer)")
    .message("dns and loadBalancer cannot be added or removed, because the published endpoints would change"))]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// The name that is published. Without loadBalancer, three names are: a., b. and c. in front of
    /// it, each on a healthy voter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns: Option<Dns>,

    /// The balancer behind the name. It sends clients to ready voters only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer: Option<LoadBalancer>,
}

impl Endpoint {
    /// Whether clients go through a proxy on their own machine.
    pub fn is_proxied(&self) -> bool {
        self.dns.is_none()
    }

    /// The published DNS names.
    pub fn names(&self) -> Vec<String> {
        match (self.dns.as_ref().map(Dns::canonical_name), &self.load_balancer) {
            (None, _) => Vec::new(),
            (Some(name), Some(_)) => vec![name],
            (Some(name), None) => MEMBER_LABELS.map(|label| format!("{label}.{name}")).into(),
        }
    }

    /// What clients are given. It follows from the spec alone, so it never changes.
    pub fn urls(&self) -> Vec<String> {
        let hosts = if self.is_proxied() { vec!["127.0.0.1".into()] } else { self.names() };
        hosts.iter().map(|host| format!("https://{host}:{}", ports::CLIENT)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_the_endpoint_table_has_its_urls() {
        let urls = |json| serde_json::from_str::<Endpoint>(json).unwrap().urls().join(" ");
        assert_eq!(urls("{}"), "https://127.0.0.1:2379");
        assert_eq!(urls(r#"{"dns":{"name":"E.x."},"loadBalancer":{"service":{}}}"#), "https://e.x:2379");
        assert_eq!(urls(r#"{"dns":{"name":"e.x"}}"#), "https://a.e.x:2379 https://b.e.x:2379 https://c.e.x:2379");
    }
}
