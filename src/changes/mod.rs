//! The change stream: a snapshot at some revision, then every change after it, applied elsewhere.
//!
//! It knows etcd, and neither Kubernetes nor where changes are kept.

mod bolt;
mod contents;
mod cursor;
mod follow;
mod mirror;
mod replay;
pub mod segment;
pub mod transfer;

pub use contents::{Digest, Pages};
pub use follow::{Batch, Break, Follower};
pub use mirror::{Fault, Mirror, Standing};
pub use replay::{Replay, Spool};

use std::io;

pub use etcd_client::proto::PbKeyValue as Pair;

/// What one revision did to one key. It is stored in this form, so the tags stay.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Change {
    /// A deletion has only the key and `mod_revision`.
    #[prost(message, required, tag = "1")]
    pub pair: Pair,
    #[prost(bool, tag = "2")]
    pub deleted: bool,
    /// In Unix microseconds, when it was first seen. etcd keeps no times.
    #[prost(int64, tag = "3")]
    pub seen: i64,
    /// What the key's lease was granted for, in seconds, or 0 if that is not known.
    #[prost(int64, tag = "4")]
    pub lease_ttl: i64,
}

impl Change {
    pub fn revision(&self) -> i64 {
        self.pair.mod_revision
    }
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
