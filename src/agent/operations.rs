//! Changes to the store that the agent makes on the manager's word.

use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Compare, CompareOp, DowngradeOptions,
    MemberAddOptions, Txn, TxnOp,
};
use futures::future::try_join_all;
use tokio::time::sleep;

use super::{
    Error,
    etcd::{self, within},
};
use crate::{
    domain::{MemberId, ports},
    protocol::{AlarmKind, COMPACTION_KEY, Credentials, Desired, Member, Operation},
};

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
    match operation {
        // Proxies hold every request meanwhile. It takes a round trip, but etcd answers only at its next heartbeat.
        Operation::MoveLeader { to } => tokio::select! {
            answer = within(OPERATION_TIMEOUT, call(&mut client, operation)) => answer,
            Ok(_) = try_join_all(expected.iter().map(|member| follows(member, to, &desired.credentials))) => Ok(()),
        },
        _ => within(OPERATION_TIMEOUT, call(&mut client, operation)).await,
    }
}

pub async fn call(client: &mut Client, operation: Operation) -> Result<(), etcd_client::Error> {
    match operation {
        Operation::AddLearner { peer_url } => {
            client.member_add([peer_url], Some(MemberAddOptions::new().with_is_learner())).await.map(drop)
        }
        Operation::Promote { member } => client.member_promote(member.0).await.map(drop),
        Operation::Remove { member } => client.member_remove(member.0).await.map(drop),
        Operation::MoveLeader { to } => client.move_leader(to.0).await.map(drop),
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

/// Until a member does, it would fail a read with "leader changed".
async fn follows(member: &Member, leader: MemberId, credentials: &Credentials) -> Result<(), Error> {
    let host = member.peer_url.rsplit_once(':').map_or("", |(host, _port)| host);
    let mut client = etcd::connect(&format!("{host}:{}", ports::CLIENT), credentials).await?;
    while client.status().await.map_err(etcd::error)?.leader() != leader.0 {
        sleep(LEADER_POLL).await;
    }
    Ok(())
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
