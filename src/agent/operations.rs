//! Changes to the store that the agent makes on the manager's word.

use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Compare, CompareOp, DowngradeOptions,
    MemberAddOptions, Txn, TxnOp,
};
use tokio::time::sleep;

use super::{
    Error,
    etcd::{self, within},
};
use crate::protocol::{AlarmKind, COMPACTION_KEY, Desired, Member, Operation};

const OPERATION_TIMEOUT: Duration = Duration::from_secs(10);
const LEADER_POLL: Duration = Duration::from_millis(5);
const DEFRAG_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// `expected` is the member list that the manager decided on. It may have been out of date.
pub async fn perform(desired: &Desired, expected: &[Member], operation: Operation) -> Result<(), Error> {
    let mut client = etcd::connect_locally(&desired.credentials).await?;
    etcd::read(&mut client).await?;
    if etcd::members(&mut client).await? != expected {
        return Err(Error::Etcd("the members have changed since this was planned".into()));
    }
    within(OPERATION_TIMEOUT, call(&mut client, operation)).await
}

pub async fn call(client: &mut Client, operation: Operation) -> Result<(), etcd_client::Error> {
    match operation {
        Operation::AddLearner { peer_url } => {
            client.member_add([peer_url], Some(MemberAddOptions::new().with_is_learner())).await.map(drop)
        }
        Operation::Promote { member } => client.member_promote(member.0).await.map(drop),
        Operation::Remove { member } => client.member_remove(member.0).await.map(drop),
        Operation::MoveLeader { to } => move_leader(client, to.0).await,
        Operation::Disarm { alarms } => {
            for alarm in alarms {
                let mut options = AlarmOptions::new();
                options.with_member(alarm.member.0);
                let kind = match alarm.kind {
                    AlarmKind::NoSpace => AlarmType::Nospace,
                    AlarmKind::Corrupt => AlarmType::Corrupt,
                };
                client.alarm(AlarmAction::Deactivate, kind, Some(options)).await?;
            }
            Ok(())
        }
        Operation::EnableDowngrade { to } => {
            // Enabling validates first.
            let options = DowngradeOptions::Enable(to.to_string());
            client.maintenance_client().downgrade(options).await.map(drop)
        }
        Operation::CancelDowngrade => client.maintenance_client().downgrade(DowngradeOptions::Cancel).await.map(drop),
        Operation::SeedCompactionKey => {
            let absent = Compare::version(COMPACTION_KEY, CompareOp::Equal, 0);
            let create = TxnOp::put(COMPACTION_KEY, "0", None);
            client.txn(Txn::new().when([absent]).and_then([create])).await.map(drop)
        }
        Operation::Unknown => Err(etcd_client::Error::InvalidArgs("this agent is too old for that".into())),
    }
}

/// Proxies hold every request meanwhile. It takes a round trip, but etcd looks for the outcome only at its next heartbeat.
async fn move_leader(client: &mut Client, to: u64) -> Result<(), etcd_client::Error> {
    let mut watcher = client.maintenance_client();
    let has_moved = async {
        while !watcher.status().await.is_ok_and(|status| status.leader() == to) {
            sleep(LEADER_POLL).await;
        }
    };
    tokio::select! {
        answer = client.move_leader(to) => answer.map(drop),
        () = has_moved => Ok(()),
    }
}

pub async fn defragment(desired: &Desired, compact_to: Option<i64>) -> Result<(), Error> {
    let mut client = etcd::connect_locally(&desired.credentials).await?;
    if let Some(revision) = compact_to {
        let options = Some(CompactionOptions::new().with_physical());
        match within(DEFRAG_TIMEOUT, client.compact(revision, options)).await {
            Err(Error::Etcd(message)) if message.contains("has been compacted") => {}
            other => other.map(drop)?,
        }
    }
    within(DEFRAG_TIMEOUT, client.defragment()).await.map(drop)
}
