//! The metrics of stores and their members. What is not known has no sample.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use prometheus_client::{
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};

use super::{Id, gauge, labels};
use crate::protocol::{Fsyncs, Room};

/// Long enough that a reconcile that fails once leaves no gap to restart an alert's clock.
const LONGEST_MEMORY: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, Default)]
pub struct Store {
    pub cluster: String,
    /// The machines whose etcd Prometheus is to ask. Those out of reach stay, and so show as down.
    pub scraped: Vec<String>,
    /// It has yet to be bootstrapped, so there is nothing to see.
    pub is_unborn: bool,
    pub is_paused: bool,
    pub is_deleting: bool,
    pub progress: Option<Progress>,
    pub sight: Option<Sight>,
    /// The last reconcile got as far as `sight`, and no news has come since.
    pub is_current: bool,
    pub conditions: Vec<(&'static str, bool)>,
    pub expiries: Vec<(&'static str, Timestamp)>,
    pub validity: Option<SignedDuration>,
    pub last_backup: Option<Timestamp>,
    pub restorable_until: Option<Timestamp>,
    pub last_verified: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub reason: &'static str,
    pub working_since: Option<Timestamp>,
    pub needs_operator: bool,
}

/// What agents told one reconcile.
#[derive(Clone, Debug)]
pub struct Sight {
    pub time: Timestamp,
    pub has_quorum: bool,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub machine: String,
    pub is_healthy: bool,
    pub is_learner: bool,
    pub is_leader: Option<bool>,
    pub db_bytes: Option<i64>,
    pub db_used_bytes: Option<i64>,
    pub quota_bytes: Option<i64>,
    pub lag: Option<i64>,
    pub expiry: Option<Timestamp>,
    pub fsyncs: Option<Fsyncs>,
    pub room: Option<Room>,
    pub disk_free_bytes: Option<i64>,
}

impl Store {
    fn sight(&self, now: Timestamp) -> Option<&Sight> {
        self.sight.as_ref().filter(|sight| now.duration_since(sight.time) < LONGEST_MEMORY)
    }
}

type OfStore = fn(&Store, Timestamp) -> Option<i64>;
type OfMember = fn(&Member) -> Option<i64>;

const STORE_GAUGES: [(&str, &str, OfStore); 10] = [
    ("cluster_seen", "Whether the manager can tell how the store is.", |store, now| {
        (!store.is_unborn).then(|| store.sight(now).is_some().into())
    }),
    ("cluster_has_quorum", "Whether it serves linearizable reads.", |store, now| {
        Some(store.sight(now)?.has_quorum.into())
    }),
    ("cluster_paused", "Whether it or its Cluster is paused.", |store, _| Some(store.is_paused.into())),
    ("cluster_deleting", "Whether it is being deleted.", |store, _| Some(store.is_deleting.into())),
    ("cluster_needs_operator", "Whether the provider is held up.", |store, _| {
        Some(store.progress.as_ref()?.needs_operator.into())
    }),
    ("cluster_operation_seconds", "For how long work has been under way.", |store, now| {
        Some(store.progress.as_ref()?.working_since.map_or(0, |since| now.duration_since(since).as_secs().max(0)))
    }),
    ("cluster_last_backup_timestamp_seconds", "When the latest backup was taken.", |store, _| {
        Some(store.last_backup?.as_second())
    }),
    ("cluster_restorable_until_timestamp_seconds", "The end of the recovery window.", |store, _| {
        Some(store.restorable_until?.as_second())
    }),
    ("cluster_backup_verified_timestamp_seconds", "When the last drill ended, if it found no fault.", |store, _| {
        Some(store.last_verified?.as_second())
    }),
    ("cluster_certificate_validity_seconds", "The life of a new certificate.", |store, _| {
        Some(store.validity?.as_secs())
    }),
];

const MEMBER_GAUGES: [(&str, &str, OfMember); 12] = [
    ("member_healthy", "Whether it is a voter that serves linearizable reads.", |m| Some(m.is_healthy.into())),
    ("member_learner", "Whether it is catching up and has no vote.", |m| Some(m.is_learner.into())),
    ("member_leader", "Whether it is the leader.", |m| m.is_leader.map(i64::from)),
    ("member_db_size_bytes", "The size of its database file.", |m| m.db_bytes),
    ("member_db_used_bytes", "How much of that file holds data.", |m| m.db_used_bytes),
    ("member_quota_bytes", "The size at which the store refuses writes.", |m| m.quota_bytes),
    ("member_disk_free_bytes", "The room that is left on the disk of its data.", |m| m.disk_free_bytes),
    ("member_disk_size_bytes", "The size of that disk.", |m| m.room?.disk_bytes.try_into().ok()),
    ("member_memory_available_bytes", "The memory that its machine could still use.", |m| {
        m.room?.available_memory_bytes.try_into().ok()
    }),
    ("member_memory_size_bytes", "Its machine's memory.", |m| m.room?.memory_bytes.try_into().ok()),
    ("member_lag_entries", "How many Raft entries it has yet to apply.", |m| m.lag),
    ("member_certificate_expiry_timestamp_seconds", "When its first certificate expires.", |m| {
        Some(m.expiry?.as_second())
    }),
];

pub fn encode(encoder: &mut DescriptorEncoder, stores: &BTreeMap<Id, Arc<Store>>, now: Timestamp) -> fmt::Result {
    for (name, help, value) in STORE_GAUGES {
        let samples = stores.iter().filter_map(|(id, store)| Some((labels(id, None), value(store, now)?)));
        gauge(encoder, name, help, samples)?;
    }
    let states = stores.iter().filter_map(|(id, store)| Some((id, store.progress.as_ref()?.reason)));
    let states = states.map(|(id, reason)| (labels(id, Some(("reason", reason))), 1));
    gauge(encoder, "cluster_state", "The reason of the condition Progressing.", states)?;

    let seen = || stores.iter().filter_map(|(id, store)| Some((id, store, store.sight(now)?)));
    let conditions = seen().flat_map(|(id, store, _)| {
        store.conditions.iter().map(move |(kind, holds)| (labels(id, Some(("condition", *kind))), i64::from(*holds)))
    });
    gauge(encoder, "cluster_condition", "Whether the condition is true.", conditions)?;
    let expiries = stores.iter().flat_map(|(id, store)| {
        store.expiries.iter().map(move |(kind, time)| (labels(id, Some(("certificate", *kind))), time.as_second()))
    });
    gauge(encoder, "cluster_certificate_expiry_timestamp_seconds", "When the certificate expires.", expiries)?;

    let members = || {
        seen().flat_map(|(id, _, sight)| {
            sight.members.iter().map(move |member| (labels(id, Some(("member", member.machine.as_str()))), member))
        })
    };
    for (name, help, value) in MEMBER_GAUGES {
        gauge(encoder, name, help, members().filter_map(|(labels, member)| Some((labels, value(member)?))))?;
    }
    let (name, help) = ("member_wal_fsync_duration_seconds", "How long fsyncs of its write-ahead log took.");
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for (labels, fsyncs) in members().filter_map(|(labels, member)| Some((labels, member.fsyncs.as_ref()?))) {
        let (sum, buckets) = (fsyncs.total_micros as f64 / 1e6, separate_buckets(fsyncs));
        family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, fsyncs.count, &buckets, None)?;
    }
    Ok(())
}

/// The encoder adds the buckets up itself.
fn separate_buckets(fsyncs: &Fsyncs) -> Vec<(f64, u64)> {
    let bounded = fsyncs.buckets.iter().map(|(micros, count)| (*micros as f64 / 1e6, *count));
    let mut below = 0;
    let separate = bounded.chain([(f64::INFINITY, fsyncs.count)]).map(|(bound, count)| {
        let own = count.saturating_sub(below);
        below += own;
        (bound, own)
    });
    separate.collect()
}
