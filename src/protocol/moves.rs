//! Moving resources from one store to another, while the main store's gateways serve them.
//!
//! One agent copies. The switch is then agreed through one key in the main store, so it needs no manager: the mover
//! writes a hold, every gateway answers it, and one more write opens the copy. Any gateway can end a hold that lasts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::MemberId;

/// How clients see the revisions of a resource that has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revisions {
    /// Added to each of the store's, so that all are above any from before the move.
    pub shift: i64,
    /// What is below it counts as compacted, so that watchers list again.
    pub floor: i64,
}

impl Revisions {
    /// For a copy whose keys all have revisions above `base`, and that stands at `head`, of a source whose clients
    /// have seen up to `last`. A watcher resumes one above what it has seen, which must still be below the floor.
    pub fn after(last: i64, base: i64, head: i64) -> Self {
        let shift = (last + 2 - base).max(0);
        Self { shift, floor: head + shift }
    }

    pub fn are_plain(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    /// No other move of this store has it.
    pub id: String,
    /// As in [`super::Route`].
    pub keys: BTreeSet<String>,
    pub from: Place,
    pub to: Place,
    /// The largest shift that any of the keys has now.
    pub shift: i64,
    /// The machine whose agent does the work.
    pub mover: String,
    pub stage: Stage,
    /// How many objects the survey found.
    pub objects: u64,
    /// Only the target has objects, as after a restore of both stores. They stay as they are.
    pub adopts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    /// The main store has none.
    pub urls: Vec<String>,
    pub is_kine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Measure the source. Nothing is changed.
    Survey,
    /// Every member gets a gateway that looks into requests.
    Prepare,
    /// Copy, verify, follow and switch.
    Switch,
    /// Unless it has switched, make sure that it never does, and delete the copy.
    Abandon,
    /// It has switched, and the route says so. The old keys wait for a backup.
    Settle,
    Purge,
}

impl Move {
    /// Holds the [`Verdict`]. While it is absent, the source serves.
    pub fn key(&self) -> String {
        format!("/capi-etcd/moves/{}", self.id)
    }

    /// Holds the revision of the last verdict that this member's gateway obeys, with nothing under way that it forbids.
    pub fn answer_key(&self, member: MemberId) -> String {
        format!("{}/{member}", self.key())
    }

    pub fn awaits_verdict(&self) -> bool {
        matches!(self.stage, Stage::Switch | Stage::Abandon)
    }
}

/// It changes only by a comparison with its last revision, and the last two are final.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Free,
    /// Requests for the keys wait, and their watches end.
    Held,
    Open(Revisions),
    Abandoned,
}

impl Verdict {
    pub fn text(self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Open(_) | Self::Abandoned)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MoveReport {
    Surveyed {
        objects: u64,
        bytes: u64,
        is_target_empty: bool,
    },
    Copying {
        objects: u64,
    },
    Verifying,
    Following,
    /// It is tried again.
    Stalled {
        cause: String,
    },
    Open(Revisions),
    /// The copy has yet to be deleted.
    Abandoned,
    Cleared,
}
