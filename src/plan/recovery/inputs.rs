//! What the user wants of a recovery, and what is known of a store without quorum.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::protocol::Origin;

/// What the user wants of backups and recovery.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The store's own latest backup, if it has backups.
    pub latest: Option<Origin>,
    pub policy: Policy,
    pub restore_from: Option<Origin>,
    /// The EtcdRestores that have not finished, oldest first.
    pub restores: Vec<Restore>,
    /// Whether API servers are known to use the store.
    pub serves_kubernetes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Halt,
    Recover,
    Rebuild,
}

#[derive(Clone, Debug)]
pub struct Restore {
    pub name: String,
    pub made: Timestamp,
    /// As the user wrote it.
    pub source: String,
    pub origin: Result<Origin, super::Unusable>,
    /// See [`crate::protocol::Seed::owners`].
    pub owners: Vec<String>,
    /// The user's word that members out of reach are stopped.
    pub attested: bool,
    pub skip_backup: bool,
}

/// What others than the agents say about a store without quorum.
#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Whether every consumer that we know of has been tried.
    pub asked: bool,
    pub found_healthy: bool,
    pub found_down: bool,
    /// Whether this manager has never seen the store serve, so that its membership may be an old copy.
    pub state_in_doubt: bool,
    /// Machines whose InfraMachine is gone, or says that its instance is terminated.
    pub terminated: BTreeSet<String>,
}
