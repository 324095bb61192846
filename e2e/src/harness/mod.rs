//! What scenarios are written with. Everything here blocks, and everything has a time limit.

pub mod account;
pub mod agent;
mod api_server;
pub mod aws;
mod backups;
pub mod blocking;
mod bucket;
pub mod capa;
pub mod checker;
pub mod clients;
mod control_plane;
pub mod crowd;
pub mod dns;
mod etcd;
mod history;
mod holds;
mod informer;
pub mod lab;
mod load;
pub mod manifest;
mod members;
pub mod namespace;
pub mod objects;
mod pivot;
mod prober;
mod proxy;
mod recovery;
mod registers;
mod restore;
pub mod runbook;
mod runner;
mod shard;
mod store;
mod tail;
mod traffic;
mod wait;
mod watcher;
mod workload;
mod writer;
mod writes;
pub mod x509;

pub use backups::Backups;
pub use bucket::{Folder, credentials as bucket_credentials};
pub use control_plane::start_deleting_cluster;
pub use etcd::{Etcd, Identity};
pub use history::History;
pub use holds::{hold_machine, release_machine};
pub use informer::Informer;
pub use load::Load;
pub use manifest::Manifest;
pub use objects::{Json, Kind};
pub use pivot::Pivot;
pub use prober::Prober;
pub use proxy::Proxy;
pub use registers::{ConfigMaps, Registers, Reports};
pub use restore::Restore;
pub use runner::{after_deletion, at_exit, locked, run, say};
pub use shard::Shard;
pub use store::Store;
pub use tail::Tail;
pub use traffic::Traffic;
pub use wait::{closely, refused, stays, until, within};
pub use watcher::Watcher;
pub use workload::{Collection, Workload};
pub use writer::Writer;
pub use writes::manager_writes;

/// The imports that nearly every scenario needs.
pub mod prelude {
    pub use anyhow::{Context, Result, ensure};
    pub use capi_etcd::api::names::{annotation, condition, secret};
    pub use serde_json::{Value, json};

    pub use super::{
        Etcd, History, Identity, Json, Kind, Load, Manifest, Store, at_exit, aws, hold_machine, lab, manager_writes,
        objects, refused, release_machine, say, start_deleting_cluster, stays, until, within,
    };
}
