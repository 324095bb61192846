//! Warning when the loss of one failure domain would take a quorum with it.

use crate::{
    api::{Reason, names::condition::FAILURE_DOMAINS_SPREAD},
    controller::scope::{Scope, status::Summary},
    plan::Observation,
    state::Membership,
};

pub fn describe(scope: &Scope<'_>, membership: &Membership, seen: &Observation, summary: &mut Summary) {
    let spec = &scope.etcd.spec;
    let voters = membership.machines.iter().filter(|(_, record)| record.role.is_voter());
    let domains: Vec<_> = voters.map(|(name, _)| seen.machines.get(name)?.failure_domain.as_deref()).collect();
    if domains.len() < 2 || spec.replicas == 1 || spec.kine.is_some() {
        return summary.unset(FAILURE_DOMAINS_SPREAD);
    }
    let Some(domains) = domains.into_iter().collect::<Option<Vec<_>>>() else {
        let message = "not every member has a failure domain, so members may share a host; give the Cluster three \
            failure domains for control planes, or keep the machines apart by the provider's own means";
        return summary.set(FAILURE_DOMAINS_SPREAD, None, Reason::NoFailureDomains, message);
    };
    match holder_of_quorum(&domains) {
        None => summary.set(FAILURE_DOMAINS_SPREAD, true, Reason::Spread, ""),
        Some((domain, count)) => {
            let message = format!(
                "failure domain {domain} holds {count} of {} voters, so the store stops if it fails; give the Cluster three failure domains, then delete one of the Machines there",
                domains.len()
            );
            summary.set(FAILURE_DOMAINS_SPREAD, false, Reason::QuorumInOneDomain, message);
        }
    }
}

/// `domains` has one entry for each voter.
fn holder_of_quorum<'a>(domains: &[&'a str]) -> Option<(&'a str, usize)> {
    let mut counts = domains.iter().map(|domain| (*domain, domains.iter().filter(|other| *other == domain).count()));
    counts.find(|(_, count)| *count > domains.len() / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_majority_in_one_domain_is_a_quorum() {
        assert_eq!(holder_of_quorum(&["a", "b", "b"]), Some(("b", 2)));
        assert_eq!(holder_of_quorum(&["a", "b", "c"]), None);
        assert_eq!(holder_of_quorum(&["a", "a", "b", "c"]), None);
        assert_eq!(holder_of_quorum(&["a", "a", "b", "b", "c"]), None);
    }
}
