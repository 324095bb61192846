//! A private zone resolves only in the VPCs that it is associated with.
//!
//! No association is ever removed: it carries no mark of who made it, and anything in the VPC may
//! have come to rely on any name in the zone.

use std::time::Duration;

use aws_sdk_route53::types::{HostedZone, Vpc as SdkVpc};
use tracing::{info, warn};

use super::caller::{Caller, route53};
use super::errors::Failure;
use super::{Identity, Vpc, Zone};
use crate::endpoint::Error;

const RECHECK_AFTER: Duration = Duration::from_secs(300);

impl Zone<'_> {
    /// Returns why the names may not resolve in the VPC. That is never an error, because resolver
    /// rules can serve a zone that is not associated.
    pub(super) async fn ensure_association(&self) -> Option<String> {
        let (zone, resolvable) = (&self.site.hosted_zone_id, &self.caller.aws.resolvable);
        let Some(vpc) = &self.site.vpc else {
            let unknown = "associateVPC does nothing until an AWS balancer or a ready AWSCluster gives the VPC";
            return self.site.associate_as.as_ref().map(|_| unknown.to_owned());
        };
        let key = (zone.clone(), vpc.id.clone());
        if resolvable.get(&key).is_some() {
            return None;
        }
        let apart = format!("private hosted zone {zone} is not associated with {}", vpc.id);
        match (self.resolves_in(vpc).await, &self.site.associate_as) {
            (Err(error), _) => return Some(format!("cannot tell whether the names resolve in {}: {error}", vpc.id)),
            (Ok(true), _) => {}
            (Ok(false), None) => {
                return Some(format!(
                    "{apart}, so its names resolve there only through forwarding rules; \
                     associate it, or set spec.endpoint.dns.route53.associateVPC"
                ));
            }
            (Ok(false), Some(identity)) => match self.associate(vpc, identity).await {
                Ok(()) => info!(zone, vpc = vpc.id, "associated the hosted zone"),
                Err(failure) => return Some(format!("{apart}: {}", Error::from(failure))),
            },
        }
        resolvable.keep(key, (), RECHECK_AFTER);
        None
    }

    async fn resolves_in(&self, vpc: &Vpc) -> Result<bool, Error> {
        let zone = self.describe().await?;
        let private = zone.hosted_zone().and_then(HostedZone::config).is_some_and(|config| config.private_zone);
        Ok(!private || zone.vpcs().iter().any(|associated| associated.vpc_id() == Some(vpc.id.as_str())))
    }

    /// Two identities may well be in one account, so only AWS's refusal shows that they are not.
    async fn associate(&self, vpc: &Vpc, identity: &Identity) -> Result<(), Failure> {
        let (aws, zone) = (self.caller.aws, &self.site.hosted_zone_id);
        let vpc_owner = Caller::new(aws, identity, Some(&vpc.region), format!("{} and hosted zone {zone}", vpc.id));
        let target = SdkVpc::builder().vpc_id(&vpc.id).vpc_region(vpc.region.as_str().into()).build();
        let association = aws.route53.associate_vpc_with_hosted_zone().hosted_zone_id(zone).vpc(target.clone());

        let refusals = ["AccessDenied", "NoSuchHostedZone", "NotAuthorizedException"];
        match route53!(vpc_owner, "AssociateVPCWithHostedZone", association.clone()) {
            Err(refused) if *identity != self.site.identity && refusals.iter().any(|code| refused.is(code)) => {}
            answer => return answer.map(drop),
        }
        let request = aws.route53.create_vpc_association_authorization().hosted_zone_id(zone).vpc(target.clone());
        route53!(self.caller, "CreateVPCAssociationAuthorization", request)?;
        let associated = route53!(vpc_owner, "AssociateVPCWithHostedZone", association);
        let request = aws.route53.delete_vpc_association_authorization().hosted_zone_id(zone).vpc(target);
        if let Err(failure) = route53!(self.caller, "DeleteVPCAssociationAuthorization", request) {
            warn!(error = %Error::from(failure), vpc = vpc.id, "an authorization is left over; delete it by hand");
        }
        associated.map(drop)
    }
}
