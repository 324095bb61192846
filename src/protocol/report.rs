//! What an agent sees.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BackupReport, BuildReport, CopyReport, DrillReport, LogEnd, ProxyReport, SeedReport, ShardsReport};
use crate::domain::{ClusterId, EtcdVersion, MemberId, Minor};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The last document that was carried out in full. `etcd` was read after that.
    pub generation: u64,
    pub revision: u64,
    /// What keeps the agent from carrying out its document, or etcd from running.
    pub problem: Option<String>,
    /// Why the staged release is not on the machine.
    pub staging_problem: Option<String>,
    /// Why the last reboot that was ordered did not happen.
    pub reboot_failure: Option<String>,
    /// The staged release, once it is on the machine.
    pub staged: Option<EtcdVersion>,
    pub data: Data,
    /// How often etcd has exited by itself since it was last ready or reconfigured.
    pub exits: u32,
    pub free_bytes: u64,
    /// See [`super::PROTOCOL`].
    pub protocol: u32,
    /// Whether etcd lacks the room for another segment of its log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disk_full: bool,
    /// Absent while etcd does not answer.
    pub etcd: Option<EtcdStatus>,
    /// The random ID that is kept in the database which kine has just read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Whether the order keeps kine from clients.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    /// The last Raft index applied by a member that answers but has no view, such as a learner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind_at: Option<u64>,
    /// Up to half a minute old.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fsyncs: Option<Fsyncs>,
    /// As old as that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
    /// The machine's time as this was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Timestamp>,
    /// Those from whose peer port nothing comes back. It is tried only while one of the two members does not serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent_peers: Vec<String>,
    /// Whether each other machine served this one a linearizable read.
    pub peers: BTreeMap<String, bool>,
    /// Those of the machine's own interfaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
    /// What this machine finds at each of the document's candidates.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reach: BTreeMap<String, BTreeMap<IpAddr, Reach>>,
    /// The store that answered through each endpoint to verify, or the error.
    pub verified: BTreeMap<String, Result<ClusterId, String>>,
    pub backups: BackupReport,
    /// The outcome of the document's drill, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drill: Option<DrillReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<Box<CopyReport>>,
    /// The key of the migration's attempt under which the source was last found without a fence of an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfenced_for: Option<String>,
    /// Absent from a proxy.
    pub shards: Option<ShardsReport>,
    /// The outcome of the order's seed so far.
    pub seed: Option<SeedReport>,
    /// Reported with a `stopped` order that is carried out, if the member has a readable log.
    pub log_end: Option<LogEnd>,
    /// All that a proxy reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<ProxyReport>,
    /// From agents and proxies alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<BuildReport>,
}

/// What one machine finds at an address of another, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// Nothing comes back from the peer port, or it is another machine.
    Silent,
    /// Some host refuses connections to the peer port, as the right one does until etcd runs.
    Refuses,
    Accepts,
    /// One of those two, and the agent there has the right name.
    Confirmed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Data {
    /// No member has been started under the current permit.
    #[default]
    Unborn,
    Present,
    /// The permit is spent and the write-ahead log is gone.
    Lost,
    /// The data disk is not mounted, so nothing is known.
    Unmounted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdStatus {
    pub cluster: ClusterId,
    pub member: MemberId,
    pub version: EtcdVersion,
    /// The format of the data on disk. etcd 3.5 does not report it.
    pub storage: Option<Minor>,
    pub db_bytes: u64,
    pub db_used_bytes: u64,
    /// Present only if this member has just served a linearizable read, which proves quorum.
    pub view: Option<View>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    /// Of the file system that holds the data.
    pub disk_bytes: u64,
    pub memory_bytes: u64,
    pub available_memory_bytes: u64,
}

/// How long each fsync of the write-ahead log has taken, since etcd started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Fsyncs {
    /// Rising bounds in microseconds, each with how many took no longer than that.
    pub buckets: Vec<(u64, u64)>,
    pub count: u64,
    pub total_micros: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    /// The rest of the view is at least as new as this Raft index.
    pub index: u64,
    pub revision: i64,
    pub leader: MemberId,
    /// In order of ID.
    pub members: Vec<Member>,
    pub alarms: Vec<Alarm>,
    /// Unknown for a moment after first boot.
    pub cluster_version: Option<Minor>,
    pub downgrading: bool,
    #[serde(default)]
    pub has_compaction_key: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: MemberId,
    pub peer_url: String,
    pub learner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alarm {
    pub member: MemberId,
    pub kind: AlarmKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

impl Alarm {
    /// From the text in a member's status, because listing alarms is a write to the Raft log.
    pub fn parse(text: &str) -> Option<Self> {
        let field = |name| text.split_whitespace().find_map(|word| word.strip_prefix(name));
        let kind = match field("alarm:")? {
            "NOSPACE" => AlarmKind::NoSpace,
            "CORRUPT" => AlarmKind::Corrupt,
            _ => return None,
        };
        Some(Self { member: MemberId(field("memberID:").map_or(Some(0), |id| id.parse().ok())?), kind })
    }

    pub fn is_fence(&self) -> bool {
        self.kind == AlarmKind::Corrupt && super::is_fence(self.member)
    }
}

impl View {
    /// kine has no Raft, no members and no leader.
    pub fn of_kine(revision: i64) -> Self {
        Self {
            index: 0,
            revision,
            leader: MemberId(0),
            members: Vec::new(),
            alarms: Vec::new(),
            cluster_version: None,
            downgrading: false,
            has_compaction_key: false,
        }
    }
}

impl Report {
    pub fn view(&self) -> Option<&View> {
        self.etcd.as_ref()?.view.as_ref()
    }

    pub fn finds_a_peer_serving(&self) -> bool {
        self.peers.values().any(|serves| *serves)
    }

    /// Whether it has seen any member serve, its own included.
    pub fn shows_life(&self) -> bool {
        self.view().is_some() || self.finds_a_peer_serving()
    }

    pub fn leads(&self) -> bool {
        self.etcd.as_ref().zip(self.view()).is_some_and(|(etcd, view)| etcd.member == view.leader)
    }

    /// How many Raft entries the member has yet to apply. Reports are seconds apart, so the index
    /// of one that has just served a linearizable read says less than the read, which waited for all.
    pub fn lag(&self, newest: &View) -> Option<u64> {
        if self.view().is_some() { Some(0) } else { Some(newest.index.saturating_sub(self.behind_at?)) }
    }

    /// Whether more has changed than the counters that move with every write.
    pub fn is_news_after(&self, earlier: &Self) -> bool {
        self.clone().without_counters() != earlier.clone().without_counters()
    }

    pub fn without_counters(mut self) -> Self {
        (self.free_bytes, self.behind_at, self.room, self.clock, self.fsyncs) = Default::default();
        self.backups.running = false;
        if let Some(window) = &mut self.backups.log.window {
            window.to = window.from;
        }
        if let Some(etcd) = &mut self.etcd {
            (etcd.db_bytes, etcd.db_used_bytes) = (0, 0);
            if let Some(view) = &mut etcd.view {
                (view.index, view.revision) = (0, 0);
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measurements_are_not_news_and_an_older_agent_sends_none() {
        let older: Report = serde_json::from_str(r#"{"generation":3}"#).unwrap();
        let measured = Report { behind_at: Some(9), fsyncs: Some(Fsyncs::default()), ..older.clone() };
        assert_eq!((older.behind_at, &older.fsyncs), (None, &None));
        assert!(!measured.is_news_after(&older));
        assert!(Report { exits: 1, ..measured }.is_news_after(&older));
    }

    #[test]
    fn a_new_leader_or_a_lost_view_is_news_and_writes_are_not() {
        let at = |index, leader: Option<u64>| {
            let view = leader.map(|id| View { index, leader: MemberId(id), ..View::of_kine(index as i64) });
            let etcd = EtcdStatus {
                cluster: ClusterId(1),
                member: MemberId(1),
                version: "v3.6.0".parse().unwrap(),
                storage: None,
                db_bytes: index,
                db_used_bytes: index,
                view,
            };
            Report { free_bytes: index, etcd: Some(etcd), ..Report::default() }
        };
        let mut held = Report::default();
        for (next, is_news) in [
            (at(1, Some(1)), true),
            (at(2, Some(1)), false),
            (at(3, Some(2)), true),
            (at(4, None), true),
            (at(5, None), false),
            (at(6, Some(2)), true),
            (Report::default(), true),
        ] {
            assert_eq!(next.is_news_after(&held), is_news, "{next:?}");
            held = next;
        }
    }

    #[test]
    fn lag_is_unknown_without_an_index_and_never_negative() {
        let newest = View { index: 100, ..View::of_kine(1) };
        let lag = |behind_at| Report { behind_at, ..Report::default() }.lag(&newest);
        assert_eq!([lag(None), lag(Some(40)), lag(Some(120))], [None, Some(60), Some(0)]);
    }
}
