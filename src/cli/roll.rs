//! Asking for a restart or a defragmentation of each member in turn, and following it.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    Error, screen,
    session::{Progress, Session, follow},
};
use crate::{
    api::{EtcdCluster, names::annotation},
    state::{MachineState, Membership},
};

#[derive(clap::Args)]
pub struct Flags {
    /// The EtcdCluster
    name: String,

    /// Go ahead in a store of one member, which does not answer meanwhile
    #[arg(long)]
    allow_downtime: bool,

    /// How long to wait
    #[arg(long, default_value = "2h", value_parser = super::duration, value_name = "DURATION")]
    timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Restart,
    Defrag,
}

impl Job {
    fn is_due(self, record: &MachineState) -> bool {
        if self == Self::Restart { record.restart_due } else { record.defrag_due }
    }

    fn last_request(self, membership: &Membership) -> &str {
        if self == Self::Restart { &membership.restart } else { &membership.defragment }
    }

    fn failures(self, before: &Membership, after: &Membership) -> Vec<String> {
        let votes = |membership: &Membership, machine: &str| {
            membership.machines.get(machine).is_some_and(|record| record.role.is_voter())
        };
        let left = before.machines.keys().filter(|machine| votes(before, machine) && !votes(after, machine));
        let left = left.map(|machine| (machine, "it has left the store meanwhile; the EtcdCluster's Events say why"));
        let tried = after.machines.iter().filter(|(_, record)| self == Self::Defrag && record.role.is_voter());
        let failed = tried.filter_map(|(machine, record)| Some((machine, record.defrag_failure.as_deref()?)));
        left.chain(failed).map(|(machine, cause)| format!("member {machine}: {cause}")).collect()
    }
}

pub async fn run(session: &Session, job: Job, flags: Flags) -> Result<(), Error> {
    let store = session.store(&flags.name).await?;
    store.accepts_requests()?;
    let name = &store.name;
    if job == Job::Defrag && store.spec.kine.is_some() {
        return Err(Error::Refused(format!("EtcdCluster {name} runs kine, whose database reclaims space itself")));
    }
    if store.spec.replicas == 1 && !flags.allow_downtime {
        let message =
            format!("EtcdCluster {name} has one member, so it would not answer meanwhile; add --allow-downtime");
        return Err(Error::Refused(message));
    }
    let before = store.state(session).await?.membership;
    if before.cluster.is_none() {
        return Err(Error::Refused(format!("EtcdCluster {name} has no members yet")));
    }
    let (key, doing, done) = match job {
        Job::Restart => (annotation::RESTART, "Restarting", "restarted"),
        Job::Defrag => (annotation::DEFRAG, "Defragmenting", "defragmented"),
    };
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: Timestamp::now().to_string()}}}));
    session.call(session.api::<EtcdCluster>().patch(name, &PatchParams::default(), &patch)).await?;
    screen::print(&format!("{doing} the members of {name}, one at a time."))?;

    let failures = follow(flags.timeout, "the work goes on", async || {
        let store = session.store(name).await?;
        if !store.annotations.contains_key(key) {
            return Err(Error::Failed(format!("the annotation {key} has been removed, which takes the request back")));
        }
        let membership = store.state(session).await?.membership;
        let stage = store.waiting_for().unwrap_or("waiting for the manager".into());
        // Someone else's later request serves this one too.
        let request = job.last_request(&membership);
        if request.is_empty() || request == job.last_request(&before) {
            return Ok(Progress::At(stage));
        }
        let voters: Vec<_> = membership.machines.iter().filter(|(_, record)| record.role.is_voter()).collect();
        let is_done = |(_, record): &&(&String, &MachineState)| {
            !job.is_due(record) && record.serving && record.failing_since.is_none()
        };
        let at_work = membership.work.as_ref().map(|work| &work.machine);
        let count = voters.iter().filter(is_done).filter(|(machine, _)| at_work != Some(machine)).count();
        if count < voters.len() {
            return Ok(Progress::At(format!("{count} of {} {done}; {stage}", voters.len())));
        }
        Ok(Progress::Done(job.failures(&before, &membership)))
    })
    .await?;
    if !failures.is_empty() {
        return Err(Error::Failed(failures.join("; ")));
    }
    screen::print(&format!("Every member is {done}, and serves."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::State;

    #[test]
    fn a_member_that_has_left_or_failed_fails_the_command() {
        let before = State::parse(include_str!("../stored_formats/state.json")).unwrap().membership;
        let voters = before.machines.iter().filter(|(_, record)| record.role.is_voter());
        let machine = voters.map(|(machine, _)| machine).next().unwrap();
        let mut after = before.clone();
        after.machines.values_mut().for_each(|record| record.defrag_failure = None);
        assert_eq!(Job::Defrag.failures(&before, &after), [""; 0]);

        after.machines.get_mut(machine).unwrap().defrag_failure = Some("no room".into());
        assert_eq!(Job::Defrag.failures(&before, &after), [format!("member {machine}: no room")]);
        assert_eq!(Job::Restart.failures(&before, &after), [""; 0]);
        assert_eq!(Job::Defrag.failures(&Membership::default(), &after).len(), 1, "it has joined meanwhile");

        after.machines.remove(machine);
        let left = format!("member {machine}: it has left the store meanwhile; the EtcdCluster's Events say why");
        assert_eq!(Job::Restart.failures(&before, &after), [left]);
    }
}
