//! From the description of an endpoint to the back ends that keep it.

use super::{Balancer, Dns, Names, aws, external_dns, rfc2136, service};

/// Enough to find, and so to make or remove, an endpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub names: Names,
    pub dns: DnsSite,
    pub balancer: Option<BalancerSite>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DnsSite {
    Route53(aws::ZoneSite),
    Rfc2136(rfc2136::Site),
    ExternalDns(Box<external_dns::Site>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum BalancerSite {
    Aws(Box<aws::BalancerSite>),
    Service(Box<service::Site>),
}

/// One per process, so that all endpoints share connections and rate limits.
pub struct Backends {
    aws: aws::Aws,
    kube: kube::Client,
}

impl Backends {
    pub async fn new(kube: kube::Client) -> Self {
        Self { aws: aws::Aws::new().await, kube }
    }

    pub fn open<'a>(&'a self, site: &'a Site) -> super::pass::Pass<'a> {
        let names = &site.names;
        let dns: Box<dyn Dns> = match &site.dns {
            DnsSite::Route53(zone) => Box::new(aws::Zone::new(&self.aws, names, zone)),
            DnsSite::Rfc2136(server) => Box::new(rfc2136::Server::new(names, server)),
            DnsSite::ExternalDns(object) => Box::new(external_dns::ExternalDns::new(&self.kube, names, object)),
        };
        let balancer = site.balancer.as_ref().map(|balancer| -> Box<dyn Balancer> {
            match balancer {
                BalancerSite::Aws(nlb) => Box::new(aws::Nlb::new(&self.aws, names, nlb)),
                BalancerSite::Service(object) => Box::new(service::ServiceBalancer::new(&self.kube, names, object)),
            }
        });
        super::pass::Pass { names, dns, balancer }
    }
}
