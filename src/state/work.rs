//! A planned disruption of one member.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub machine: String,
    pub task: Task,
    /// Unset while the member leaves the endpoint and hands over leadership.
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Clients::are_cut")]
    pub clients: Clients,
}

impl Work {
    pub fn new(machine: &str, task: Task) -> Self {
        Self { machine: machine.into(), task, started: None, clients: Clients::Cut }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Remove,
    /// On other settings.
    Restart,
    /// A restart on the same settings.
    Cycle,
    Reboot,
    Defragment,
}

/// What becomes of the member's open connections. Only the end of a TLS connection can move its client
/// without failing a request, with HTTP/2's GOAWAY, and etcd sends that only when it is stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Clients {
    /// By the endpoint, or by the task.
    #[default]
    Cut,
    /// Until the member is stopped.
    Staying,
    /// It is being restarted for that alone, ahead of its task.
    Leaving,
    Gone,
}

impl Clients {
    fn are_cut(&self) -> bool {
        *self == Self::Cut
    }
}
