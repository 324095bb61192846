//! An endpoint with DNS names: where it is, what it should lead to, and what is known of it.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use super::{
    aws,
    site::{needed_secrets, site, with_tenants},
    worker::{Job, Outcome, Worker},
};
use crate::{
    api::{Dns, Obstacle, Reason, names::condition::ENDPOINT_READY},
    capi::Cluster,
    controller::{
        runtime::error::{Error, contained, halted},
        scope::{Scope, secrets::Secrets, state_secret::Persisted, status::Summary},
    },
    domain::IpFamily,
    endpoint::{self, Destination, Site, Targets},
    plan,
    state::{MachineState, State, endpoint::Claim},
};

pub struct DnsEndpoint<'a> {
    scope: &'a Scope<'a>,
    site: Result<Site, Obstacle>,
    /// Where the names were claimed, if the spec has been corrected since.
    obsolete: Option<Site>,
    /// What the state is to say from now on.
    claim: Option<Claim>,
    worker: &'a Worker,
}

impl<'a> DnsEndpoint<'a> {
    /// The names are claimed once a pass has found that nobody else holds them.
    pub async fn locate(
        scope: &'a Scope<'a>,
        worker: &'a Worker,
        secrets: &mut Secrets<'_>,
        dns: &Dns,
        cluster: &Cluster,
        state: &State,
    ) -> Result<Self, Error> {
        let claim = state.claim.clone();
        let (wanted, site, obsolete) = match contained(place(scope, secrets, dns, cluster, state).await)? {
            Ok(place) => place,
            Err(obstacle) => return Ok(Self { scope, site: Err(obstacle), obsolete: None, claim, worker }),
        };
        let mut by_dns = Self { scope, site: Ok(site), obsolete, claim, worker };
        match by_dns.result(state) {
            Some(Ok(Outcome::Free)) => by_dns.claim = Some(wanted),
            Some(Ok(Outcome::Removed)) => (by_dns.claim, by_dns.obsolete) = (None, None),
            _ if state.claim.is_some() && by_dns.obsolete.is_none() => by_dns.claim = Some(wanted),
            _ => {}
        }
        Ok(by_dns)
    }

    pub fn claim(&self, state: &mut State) {
        if self.site.is_ok() {
            state.claim.clone_from(&self.claim);
            [state.held_credentials, state.held_dns_credentials] = needed_secrets(&self.scope.etcd.spec.endpoint);
        }
    }

    /// `None` without a balancer.
    fn family(&self) -> Option<IpFamily> {
        self.scope.etcd.spec.endpoint.load_balancer.as_ref().map(|balancer| balancer.ip_family())
    }

    fn target(&self, record: &MachineState) -> Option<IpAddr> {
        record.addresses.iter().copied().find(|address| self.family().is_none_or(|family| family.holds(*address)))
    }

    pub fn aim(&self, state: &mut State) {
        if self.family().is_none() {
            let serving: Vec<_> = state.membership.serving().map(|(name, _)| name).collect();
            plan::endpoint::point(&mut state.pointers, &self.scope.etcd.spec.endpoint.names(), &serving);
        }
    }

    fn job(&self, state: &State) -> Option<Job> {
        if let Some(site) = &self.obsolete {
            return Some(Job::Remove(site.clone()));
        }
        let site = self.site.clone().ok()?;
        let addresses = state.membership.serving().filter_map(|(_, record)| self.target(record)).collect();
        let records = state.pointers.iter().filter_map(|(name, machine)| {
            let all = &state.membership.machines.get(machine)?.addresses;
            let best = [IpFamily::IPv4, IpFamily::IPv6].map(|family| all.iter().find(|a| family.holds(**a)));
            (!all.is_empty())
                .then(|| (name.clone(), Destination::Addresses(best.into_iter().flatten().copied().collect())))
        });
        let records = records
            .flat_map(|(name, to)| with_tenants(self.scope, &name).into_iter().map(move |name| (name, to.clone())));
        let targets = Targets { addresses, records: records.collect() };
        Some(if state.claim.is_some() { Job::Ensure(site, targets) } else { Job::Inspect(site) })
    }

    fn result(&self, state: &State) -> Option<Result<Outcome, endpoint::Error>> {
        self.worker.result(&self.scope.key, &self.job(state)?)
    }

    /// What the endpoint leads to, or why that is not known.
    fn judge(
        &self,
        state: &State,
        result: Option<Result<Outcome, endpoint::Error>>,
    ) -> Result<endpoint::Observed, Obstacle> {
        self.site.as_ref().map_err(Clone::clone)?;
        if let Some(family) = self.family()
            && let Some((name, _)) = state.membership.serving().find(|(_, record)| self.target(record).is_none())
        {
            let message = format!("machine {name} has no {family:?} address, which the balancer's ipFamily asks for");
            return Err((Reason::InvalidEndpoint, message));
        }
        match result {
            Some(Ok(Outcome::Ensured(seen))) => match (&seen.pending, &seen.trouble) {
                (Some(_), Some(error)) => Err(obstacle(error)),
                (Some(why), None) => Err((Reason::Provisioning, why.clone())),
                (None, _) => Ok(seen),
            },
            Some(Err(error)) => Err(obstacle(&error)),
            _ => Err((Reason::Provisioning, "the endpoint is being updated".into())),
        }
    }

    /// How long resolvers may yet send clients to a member that a name has left.
    fn lingering(&self) -> Option<Duration> {
        let ttl = Duration::from_secs(self.site.as_ref().ok()?.names.ttl.into());
        ttl.checked_sub(self.worker.settled_for(&self.scope.key)).filter(|_| self.family().is_none())
    }

    pub fn observe(&self, state: &State) -> Result<plan::Endpoint, String> {
        let seen = if state.membership.published { self.judge(state, self.result(state)) } else { self.whole(state) };
        let seen = seen.map_err(|(_, message)| message)?;
        let machines = |addresses: &BTreeSet<IpAddr>| {
            let records = state.membership.machines.iter();
            let found = records.filter(|(_, r)| self.target(r).is_some_and(|target| addresses.contains(&target)));
            found.map(|(name, _)| name.clone()).collect()
        };
        let registered = match self.lingering() {
            Some(_) => state.membership.machines.keys().cloned().collect(),
            None => machines(&seen.registered),
        };
        Ok(plan::Endpoint { registered, healthy: machines(&seen.healthy), uninformed: None })
    }

    /// The last result, if all of its pass worked.
    fn whole(&self, state: &State) -> Result<endpoint::Observed, Obstacle> {
        let seen = self.judge(state, self.worker.latest(&self.scope.key))?;
        seen.trouble.as_ref().map(obstacle).map_or(Ok(seen), Err)
    }

    /// No store is started until its names are known to be its own.
    pub fn cannot_bootstrap(&self, state: &State) -> Option<Obstacle> {
        self.foreign().or_else(|| self.whole(state).err().filter(|_| state.claim.is_none()))
    }

    /// Machines are made beside the balancer, but not before the first look for another owner.
    pub fn cannot_provision(&self, state: &State) -> Option<Obstacle> {
        let first_look = self.site.is_ok() && state.claim.is_none() && self.worker.latest(&self.scope.key).is_none();
        self.foreign()
            .or(first_look.then(|| (Reason::WaitingForEndpoint, "checking that no other store holds the name".into())))
    }

    fn foreign(&self) -> Option<Obstacle> {
        let error = match self.worker.latest(&self.scope.key)? {
            Ok(Outcome::Ensured(seen)) => seen.trouble,
            other => other.err(),
        };
        error.filter(|error| matches!(error, endpoint::Error::Foreign(_))).as_ref().map(obstacle)
    }

    /// Resolvers remember that a name did not exist, so agents try it only once it does.
    pub fn resolves(&self, state: &State) -> bool {
        self.whole(state).is_ok_and(|seen| !seen.healthy.is_empty())
    }

    pub fn drive(&self, state: &State, summary: &mut Summary) {
        let has_looked = self.site.is_err() || self.worker.latest(&self.scope.key).is_some();
        match self.whole(state) {
            // A manager that has just started has no news yet.
            Err(_) if !has_looked && state.membership.published => {}
            Err((reason, message)) => summary.set(ENDPOINT_READY, false, reason, message),
            Ok(seen) if seen.healthy.is_empty() => {
                let message = ["the endpoint leads to no healthy member".into()].into_iter().chain(seen.advice);
                summary.set(ENDPOINT_READY, false, Reason::NoHealthyTarget, message.collect::<Vec<_>>().join("; "));
            }
            Ok(seen) => summary.set(ENDPOINT_READY, true, Reason::Ready, seen.advice.unwrap_or_default()),
        }
        let Some(job) = self.job(state) else { return summary.poll() };
        let due = self.worker.drive(self.scope, job);
        due.into_iter().chain(self.lingering()).for_each(|delay| summary.wake_in(delay));
    }
}

fn obstacle(error: &endpoint::Error) -> Obstacle {
    (error.reason(), error.to_string())
}

/// The claim and the site that the spec asks for, and the site of another claim that is held.
async fn place(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    dns: &Dns,
    cluster: &Cluster,
    state: &State,
) -> Result<(Claim, Site, Option<Site>), Error> {
    let (wanted, aws) = aws::locate(scope, secrets, cluster, state.claim.as_ref()).await?;
    let elsewhere = |held: &&Claim| (&held.region, &held.hosted_zone_id) != (&wanted.region, &wanted.hosted_zone_id);
    let obsolete = match state.claim.as_ref().filter(elsewhere) {
        Some(Claim { region, hosted_zone_id, .. }) if state.membership.published => {
            let message = format!(
                "the endpoint is in region {region} and hosted zone {hosted_zone_id}, and cannot move; set spec.endpoint back"
            );
            return Err(halted(Reason::InvalidEndpoint, message));
        }
        Some(held) => Some(claimed_site(scope, secrets, dns, state, held).await?),
        None => None,
    };
    Ok((wanted, site(scope, secrets, dns, state, aws).await?, obsolete))
}

async fn claimed_site(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    dns: &Dns,
    state: &State,
    claim: &Claim,
) -> Result<Site, Error> {
    let aws = aws::recall(scope, secrets, claim).await?;
    site(scope, secrets, dns, state, aws).await
}

/// One step of removing the endpoint. Returns what it waits for.
pub async fn remove(
    scope: &Scope<'_>,
    worker: &Worker,
    secrets: &mut Secrets<'_>,
    state: &Persisted,
) -> Result<Option<String>, Error> {
    let (Some(dns), Some(claim)) = (&scope.etcd.spec.endpoint.dns, &state.claim) else { return Ok(None) };
    let job = Job::Remove(claimed_site(scope, secrets, dns, state, claim).await?);
    let result = worker.result(&scope.key, &job);
    if result != Some(Ok(Outcome::Removed)) {
        worker.drive(scope, job);
        let cause = result.and_then(Result::err).map(|error| format!(": {error}")).unwrap_or_default();
        return Ok(Some(format!("removing the endpoint{cause}")));
    }
    Ok(None)
}
