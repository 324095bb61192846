//! Why a store is not as wanted. The text becomes a condition's message, so it holds no counter.

use jiff::Timestamp;

use crate::{
    api::{Obstacle, Reason},
    domain::{EtcdVersion, MemberId, Minor},
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("{message}")]
    Blocked { reason: Reason, message: String },
    /// Work outside the membership, which ends by itself.
    #[error("{message}")]
    Underway { reason: Reason, message: String },
    #[error("machine {machine} is not ready: {cause}")]
    MachineNotReady { machine: String, cause: String },
    #[error("waiting for machine {machine} to be deleted")]
    MachineDeleting { machine: String },
    #[error("waiting for the new store to elect a leader{detail}")]
    Bootstrapping { detail: String },
    #[error("the endpoint is not ready: {cause}")]
    EndpointNotReady { cause: String },
    #[error("a member serves, but fresh reports from a majority have yet to confirm it")]
    Unconfirmed,
    #[error("no agent can be reached, so nothing is known and nothing is changed: {detail}")]
    OutOfSight { detail: String },
    #[error(
        "no quorum can be seen, so no member is removed. {detail}. Bring back members with \
         their data until {needed} of {voters} run, or make an EtcdRestore from `survivor` or, if there are backups, `latest`"
    )]
    NoQuorum { detail: String, needed: usize, voters: usize },
    #[error("member {machine} is unhealthy: {cause}. It is replaced if it is not back by {deadline:.0}")]
    MemberUnhealthy { machine: String, cause: String, deadline: Timestamp },
    #[error("member {machine} is healthy, but its agent is not in step: {cause}")]
    AgentOutOfStep { machine: String, cause: String },
    #[error("the agent on machine {machine} is too old to restart its member on request; see AgentsUpToDate")]
    AgentTooOld { machine: String },
    #[error("removing member {machine}: {cause}")]
    RemovingFailed { machine: String, cause: String },
    #[error(
        "the store has a voter {id} at {peer_url} that the provider did not add; remove it with \
         `etcdctl member remove {id}`"
    )]
    UnknownMember { id: MemberId, peer_url: String },
    #[error(
        "etcd's hash check found members with different data and cannot tell which are right; \
         compare `etcdctl endpoint hashkv --cluster` and remove the wrong ones"
    )]
    Corrupt,
    #[error("machine {machine} is joining: {stage}")]
    Joining { machine: String, stage: String },
    #[error("a machine failed to join, and the next is made at {at:.0}: {cause}")]
    BackingOff { at: Timestamp, cause: String },
    #[error(
        "machines failed to join in {count} attempts in a row, so no more are made: {cause}. Mend the cause, then \
         change the machine template or a limit in spec.remediation, or give the annotation etcd.cluster.x-k8s.io/retry a new value"
    )]
    ReplacementStopped { count: u32, cause: String },
    #[error("member {machine} is moving to an address in spec.network.cidrs")]
    Readdressing { machine: String },
    #[error("member {machine} keeps an address outside spec.network.cidrs: {cause}. Change the list or the network")]
    OutsideFilter { machine: String, cause: String },
    #[error("{doing} member {machine}: {stage}")]
    Working { reason: Reason, doing: &'static str, machine: String, stage: String },
    #[error("waiting for {version} to be on machine {machine}{detail}")]
    Staging { machine: String, version: EtcdVersion, detail: String },
    #[error("changing to {version}: {stage}")]
    BackingUp { version: EtcdVersion, stage: String },
    #[error("restoring from {from}: {stage}")]
    Restoring { from: String, stage: String },
    #[error(
        "a majority of the old voters must be proved stopped, or two stores could take writes; nothing \
         is known of {machines}. Bring their agents back, or power them off and set spec.confirmUnreachableStopped \
         on the EtcdRestore. Deleting their Machines is proof too, but destroys their disks"
    )]
    WaitingForProof { machines: String },
    #[error("waiting for etcd to move the store to {to}")]
    VersionSettling { to: Minor },
    #[error("{wanted} is refused while a member runs {running}; set spec.version to {path} first")]
    VersionRefused { wanted: EtcdVersion, running: EtcdVersion, path: String },
    #[error(
        "member {machine} did not come back on {version} with the new settings and was rolled back: \
         {cause}. Change the spec, or give the annotation etcd.cluster.x-k8s.io/retry a new value{}",
        if *.defers { ". A new version or flag waits for the maintenance window" } else { "" }
    )]
    RolledBack { machine: String, version: EtcdVersion, cause: String, defers: bool },
    #[error("member {machine} has too little free disk to be defragmented; free some or grow the disk")]
    NoRoomToDefragment { machine: String },
    #[error("the store has reached its quota and refuses writes; space is being reclaimed")]
    Reclaiming,
    #[error(
        "the store is full even after compaction and defragmentation, and refuses writes; raise \
         spec.etcd.quota or delete keys"
    )]
    StoreFull,
}

/// Whether a wait ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Working,
    Repairing,
    NeedsOperator,
}

impl Wait {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Blocked { reason, .. } | Self::Underway { reason, .. } | Self::Working { reason, .. } => *reason,
            Self::MachineNotReady { .. } => Reason::WaitingForMachine,
            Self::MachineDeleting { .. } => Reason::DeletingMachine,
            Self::Bootstrapping { .. } => Reason::Founding,
            Self::EndpointNotReady { .. } => Reason::WaitingForEndpoint,
            Self::Unconfirmed => Reason::WaitingForReports,
            Self::OutOfSight { .. } => Reason::AgentsUnreachable,
            Self::NoQuorum { .. } => Reason::NoQuorum,
            Self::MemberUnhealthy { .. } => Reason::MemberUnhealthy,
            Self::AgentOutOfStep { .. } | Self::AgentTooOld { .. } => Reason::WaitingForAgent,
            Self::RemovingFailed { .. } => Reason::RemovingFailedMember,
            Self::UnknownMember { .. } => Reason::UnknownMember,
            Self::Corrupt => Reason::Corrupt,
            Self::BackingUp { .. } => Reason::BackingUp,
            Self::Restoring { .. } => Reason::Restoring,
            Self::WaitingForProof { .. } => Reason::WaitingForProof,
            Self::Joining { .. } => Reason::Joining,
            Self::BackingOff { .. } => Reason::BackingOff,
            Self::ReplacementStopped { .. } => Reason::ReplacementStopped,
            Self::Readdressing { .. } => Reason::ChangingAddress,
            Self::OutsideFilter { .. } => Reason::AddressOutsideCIDRs,
            Self::Staging { .. } => Reason::Downloading,
            Self::VersionSettling { .. } => Reason::ChangingVersion,
            Self::VersionRefused { .. } => Reason::VersionRefused,
            Self::RolledBack { .. } => Reason::RolledBack,
            Self::NoRoomToDefragment { .. } => Reason::NoRoomToDefragment,
            Self::Reclaiming => Reason::ReclaimingSpace,
            Self::StoreFull => Reason::StoreFull,
        }
    }

    pub fn activity(&self) -> Activity {
        match self {
            Self::Blocked {
                reason: Reason::WaitingForInfrastructure | Reason::WaitingForEndpoint | Reason::Provisioning,
                ..
            } => Activity::Working,
            Self::MemberUnhealthy { .. } | Self::RemovingFailed { .. } | Self::BackingOff { .. } => Activity::Repairing,
            Self::Blocked { .. }
            | Self::OutOfSight { .. }
            | Self::NoQuorum { .. }
            | Self::UnknownMember { .. }
            | Self::Corrupt
            | Self::WaitingForProof { .. }
            | Self::ReplacementStopped { .. }
            | Self::OutsideFilter { .. }
            | Self::VersionRefused { .. }
            | Self::RolledBack { .. }
            | Self::NoRoomToDefragment { .. }
            | Self::StoreFull => Activity::NeedsOperator,
            _ => Activity::Working,
        }
    }

    pub fn blocked((reason, message): &Obstacle) -> Self {
        Self::Blocked { reason: *reason, message: message.clone() }
    }
}
