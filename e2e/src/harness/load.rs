//! What must hold across every operation and fault, checked under a writer.

use std::time::Duration;

use anyhow::{Result, ensure};
use capi_etcd::api::names::condition;

use super::{
    History, Json, Store, say,
    store::describe,
    until,
    writer::{Tally, Writer},
};

/// In planned work. Two attempts in a row may time out on a loaded host, but not a third.
const LONGEST_STALL: Duration = Duration::from_secs(6);
/// In planned work, a member that stops can fail the write that is under way. A second of refusals is more than this.
const MOST_ERRORS: usize = 8;

#[must_use = "nothing is checked until `finish`"]
pub struct Load {
    store: Store,
    writer: Writer,
    history: History,
    is_planned: bool,
    /// The Machines that must still be the control plane at the end, unless it may roll.
    control_plane: Option<Vec<String>>,
}

impl Load {
    /// For planned work on three or more members, which clients must be able to ride out.
    pub fn planned(store: Store) -> Result<Self> {
        Ok(Self { is_planned: true, ..Self::tolerant(store)? })
    }

    /// For faults and for a store of one. Requests may fail, but none that succeeded may be lost.
    pub fn tolerant(store: Store) -> Result<Self> {
        let load = Self {
            store,
            writer: Writer::start(store)?,
            history: store.history()?,
            is_planned: false,
            control_plane: Some(store.control_plane_machines()?),
        };
        load.gets_through()?;
        Ok(load)
    }

    pub fn rolling_the_control_plane(self) -> Self {
        Self { control_plane: None, ..self }
    }

    /// Waits for a write that is acknowledged from now on.
    pub fn gets_through(&self) -> Result<()> {
        let before = self.writer.tally().acknowledged.len();
        until("writes get through", || {
            let tally = self.writer.tally();
            ensure!(tally.acknowledged.len() > before, "errors: {:#?}", tally.errors);
            Ok(())
        })
    }

    /// As `finish`, for a store whose EtcdCluster has not been the same object all along.
    pub fn loses_nothing(self) -> Result<()> {
        self.check_writes().map(drop)
    }

    fn check_writes(&self) -> Result<Tally> {
        self.gets_through()?;
        let tally = self.writer.tally();
        let (writes, stall) = (tally.acknowledged.len(), tally.longest_stall);
        say(format!("figure: {writes} writes, {} failed, longest stall {stall:.1?}", tally.failed));
        for (error, count) in &tally.errors {
            say(format!("raw error, {count} times: {error}"));
        }

        let stored = self.writer.stored()?;
        let lost: Vec<_> = tally.acknowledged.iter().filter(|key| !stored.contains(*key)).collect();
        ensure!(lost.is_empty(), "acknowledged writes are lost: {lost:?}");
        Ok(tally)
    }

    pub fn finish(self) -> Result<()> {
        self.store.converges()?;
        let tally = self.check_writes()?;
        self.store.members_match_machines()?;
        if let Some(before) = &self.control_plane {
            let now = self.store.control_plane_machines()?;
            ensure!(now == *before, "the control plane has rolled from {before:?} to {now:?}");
        }
        let versions = self.history.versions()?;
        for field in ["endpoints", "clusterID"] {
            let mut values: Vec<_> = versions.iter().map(|v| &v["status"][field]).collect();
            values.dedup();
            ensure!(values.len() == 1 && !values[0].is_null(), "status.{field} has been {values:?}");
        }
        if self.is_planned {
            ensure!(tally.longest_stall < LONGEST_STALL, "writes stalled for {:.1?}", tally.longest_stall);
            let errors: usize = tally.errors.values().sum();
            ensure!(errors <= MOST_ERRORS, "{errors} attempts failed: {:#?}", tally.errors);
            for available in versions.iter().map(|version| version.condition(condition::AVAILABLE)) {
                ensure!(available["status"] == "True", "there was a moment of {}", describe(available));
            }
        }
        Ok(())
    }
}
