//! The endpoint: where it is, what it should lead to, and what is known of it.

use std::{collections::BTreeSet, net::IpAddr};

use super::{
    error::{Error, Obstacle, contained, halted},
    passes::{Job, Outcome},
    scope::Scope,
    secrets::{self, Secrets},
    state::{Claim, State},
    status::Summary,
};
use crate::{
    api::names::condition::ENDPOINT_READY,
    capi::{AwsCluster, Cluster, contract_resource},
    domain::Redacted,
    endpoint::{
        self, Owner,
        aws::{Credentials, Network, Site},
    },
    plan::{self, Record},
};

pub struct Balancer<'a> {
    scope: &'a Scope<'a>,
    place: Result<(Site, Network), Obstacle>,
    /// Where the names were claimed, if the spec has been corrected since.
    obsolete: Option<Site>,
}

impl<'a> Balancer<'a> {
    /// Also claims the names, once a pass has found that nobody else holds them.
    pub async fn locate(
        scope: &'a Scope<'a>,
        secrets: &mut Secrets<'_>,
        cluster: &Cluster,
        state: &mut State,
    ) -> Result<Self, Error> {
        let place = contained(place(scope, secrets, cluster, state).await)?;
        let mut balancer = Self { scope, place, obsolete: None };
        let Ok((site, _)) = &balancer.place else { return Ok(balancer) };
        let wanted = Claim { region: site.region.clone(), hosted_zone_id: site.hosted_zone_id.clone() };
        if let Some(Claim { region, hosted_zone_id }) = state.claim.clone().filter(|held| *held != wanted) {
            balancer.obsolete = Some(Site { region, hosted_zone_id, ..site.clone() });
        }
        match balancer.result(state) {
            Some(Ok(Outcome::Free)) => state.claim = Some(wanted),
            Some(Ok(Outcome::Removed)) => (state.claim, balancer.obsolete) = (None, None),
            _ => {}
        }
        let credentials = scope.etcd.spec.endpoint.load_balancer.aws.credentials_secret_name.clone();
        hold_credentials(scope, secrets, state, credentials).await?;
        Ok(balancer)
    }

    fn target(&self, record: &Record) -> Option<IpAddr> {
        let family = self.scope.etcd.spec.endpoint.load_balancer.aws.ip_family;
        record.addresses.iter().copied().find(|address| family.holds(*address))
    }

    fn job(&self, state: &State) -> Option<Job> {
        if let Some(site) = &self.obsolete {
            return Some(Job::Remove(site.clone()));
        }
        let (site, network) = self.place.clone().ok()?;
        let serving = state.ledger.machines.values().filter(|record| record.serving);
        let targets = serving.filter_map(|record| self.target(record)).collect();
        Some(if state.claim.is_some() { Job::Ensure(site, network, targets) } else { Job::Inspect(site) })
    }

    fn result(&self, state: &State) -> Option<Result<Outcome, endpoint::Error>> {
        self.scope.context.passes.result(&self.scope.key, &self.job(state)?)
    }

    /// The balancer's targets, or why it cannot be used.
    fn judge(
        &self,
        state: &State,
        result: Option<Result<Outcome, endpoint::Error>>,
    ) -> Result<endpoint::Observed, Obstacle> {
        self.place.as_ref().map_err(Clone::clone)?;
        let mut serving = state.ledger.machines.iter().filter(|(_, record)| record.serving);
        if let Some((name, _)) = serving.find(|(_, record)| self.target(record).is_none()) {
            let family = self.scope.etcd.spec.endpoint.load_balancer.aws.ip_family;
            return Err((
                "InvalidEndpoint",
                format!(
                    "machine {name} has no {family:?} address, which spec.endpoint.loadBalancer.aws.ipFamily asks for"
                ),
            ));
        }
        match result {
            Some(Ok(Outcome::Ensured(seen))) => seen.pending.clone().map_or(Ok(seen), |why| Err(("Provisioning", why))),
            Some(Err(error)) => Err((error.reason(), error.to_string())),
            _ => Err(("Provisioning", "the balancer is being updated".into())),
        }
    }

    pub fn observe(&self, state: &State) -> Result<plan::Endpoint, String> {
        let seen = self.judge(state, self.result(state)).map_err(|(_, message)| message)?;
        let machines = |addresses: &BTreeSet<IpAddr>| {
            let records = state.ledger.machines.iter();
            let found = records.filter(|(_, r)| self.target(r).is_some_and(|target| addresses.contains(&target)));
            found.map(|(name, _)| name.clone()).collect()
        };
        Ok(plan::Endpoint { registered: machines(&seen.registered), healthy: machines(&seen.healthy) })
    }

    fn latest(&self, state: &State) -> Result<endpoint::Observed, Obstacle> {
        self.judge(state, self.scope.context.passes.latest(&self.scope.key))
    }

    /// No store is started until its names are known to be its own.
    pub fn cannot_found(&self, state: &State) -> Option<Obstacle> {
        self.foreign().or_else(|| self.latest(state).err().filter(|_| state.claim.is_none()))
    }

    /// Machines are made beside the balancer, but not before the first look for another owner.
    pub fn cannot_provision(&self, state: &State) -> Option<Obstacle> {
        let first_look =
            self.place.is_ok() && state.claim.is_none() && self.scope.context.passes.latest(&self.scope.key).is_none();
        self.foreign()
            .or(first_look.then(|| ("WaitingForEndpoint", "checking that no other store holds the name".into())))
    }

    fn foreign(&self) -> Option<Obstacle> {
        match self.scope.context.passes.latest(&self.scope.key)? {
            Err(error @ endpoint::Error::Foreign(_)) => Some((error.reason(), error.to_string())),
            _ => None,
        }
    }

    /// Resolvers remember that a name did not exist, so agents try it only once it does.
    pub fn urls_to_verify(&self, state: &State) -> Vec<String> {
        let usable = self.latest(state).is_ok_and(|seen| !seen.healthy.is_empty());
        if usable && !state.ledger.published { self.scope.etcd.spec.endpoint.urls() } else { Vec::new() }
    }

    /// Brings the cloud in line with a state that has been stored.
    pub fn drive(&self, state: &State, summary: &mut Summary) {
        let has_looked = self.place.is_err() || self.scope.context.passes.latest(&self.scope.key).is_some();
        match self.latest(state) {
            // A manager that has just started has no news yet.
            Err(_) if !has_looked && state.ledger.published => {}
            Err((reason, message)) => summary.set(ENDPOINT_READY, false, reason, message),
            Ok(seen) if seen.healthy.is_empty() => {
                summary.set(ENDPOINT_READY, false, "NoHealthyTarget", "the balancer has no healthy target");
            }
            Ok(_) => summary.set(ENDPOINT_READY, true, "Ready", ""),
        }
        match self.job(state) {
            Some(job) => {
                self.scope.context.passes.drive(self.scope, job).into_iter().for_each(|due| summary.wake_in(due))
            }
            None => summary.poll(),
        }
    }
}

/// The state names the Secret before it is held, so that no crash leaves a finalizer behind.
pub async fn hold_credentials(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &mut State,
    name: Option<String>,
) -> Result<(), Error> {
    if state.held_credentials != name {
        if let Some(old) = std::mem::replace(&mut state.held_credentials, name) {
            secrets.hold(&old, false).await?;
        }
        state.save(scope, secrets).await?;
    }
    match &state.held_credentials {
        Some(name) => secrets.hold(name, true).await,
        None => Ok(()),
    }
}

async fn place(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    cluster: &Cluster,
    state: &State,
) -> Result<(Site, Network), Error> {
    let endpoint = &scope.etcd.spec.endpoint;
    let aws = &endpoint.load_balancer.aws;
    let defaults = defaults(scope, cluster).await?;
    let missing = |field: &str| {
        halted(
            "WaitingForNetwork",
            format!(
                "spec.endpoint.loadBalancer.aws.{field} is not set, and the Cluster has no ready AWSCluster that gives it"
            ),
        )
    };
    let list = |own: &Vec<String>, default: Vec<String>, field| {
        [own.clone(), default].into_iter().find(|list| !list.is_empty()).ok_or_else(|| missing(field))
    };
    let region = aws.region.clone().or(defaults.region).ok_or_else(|| missing("region"))?;
    let claim = Claim { region, hosted_zone_id: endpoint.dns.route53.zone_id().to_owned() };
    if let Some(Claim { region, hosted_zone_id }) =
        state.claim.as_ref().filter(|held| state.ledger.published && **held != claim)
    {
        return Err(halted(
            "InvalidEndpoint",
            format!(
                "the endpoint is in region {region} and hosted zone {hosted_zone_id}, and cannot move; set spec.endpoint back"
            ),
        ));
    }
    let network = Network {
        vpc_id: aws.vpc_id.clone().or(defaults.vpc_id).ok_or_else(|| missing("vpcID"))?,
        subnet_ids: list(&aws.subnet_ids, defaults.subnet_ids, "subnetIDs")?,
        security_group_ids: list(&aws.security_group_ids, defaults.security_group_ids, "securityGroupIDs")?,
        ip_family: aws.ip_family,
    };
    Ok((site(scope, secrets, state, claim).await?, network))
}

async fn defaults(scope: &Scope<'_>, cluster: &Cluster) -> Result<AwsCluster, Error> {
    if let Some(reference) = cluster.infrastructure().filter(|reference| reference.kind == AwsCluster::KIND)
        && let Some(resource) = contract_resource(&scope.context.client, &reference.group, &reference.kind).await?
        && let Some(object) = scope.api(&resource).get_opt(&reference.name).await?
    {
        return Ok(AwsCluster::read(&object.data));
    }
    Ok(AwsCluster::default())
}

pub async fn site(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State, claim: Claim) -> Result<Site, Error> {
    let endpoint = &scope.etcd.spec.endpoint;
    let mut credentials = None;
    if let Some(name) = &endpoint.load_balancer.aws.credentials_secret_name {
        let unusable = |cause: &str| {
            halted("CredentialsNotFound", format!("Secret {name}, named in credentialsSecretName, {cause}"))
        };
        let secret = secrets.get(name).await?.ok_or_else(|| unusable("does not exist"))?;
        // A file made with `echo` ends in a newline.
        let value = |key| secrets::text(secret, key).map(str::trim).filter(|value| !value.is_empty());
        let required = |key| value(key).ok_or_else(|| unusable(&format!("has no key {key}")));
        credentials = Some(Credentials {
            access_key_id: required("AccessKeyID")?.to_owned(),
            secret_access_key: Redacted::new(required("SecretAccessKey")?),
            session_token: value("SessionToken").map(Redacted::new),
        });
    }
    Ok(Site {
        owner: Owner {
            instance: state.ledger.instance.clone(),
            namespace: scope.namespace.clone(),
            name: scope.name.clone(),
        },
        region: claim.region,
        hosted_zone_id: claim.hosted_zone_id,
        dns_name: endpoint.dns.canonical_name(),
        credentials,
    })
}
