//! A snapshot and the changes after it, as the store was at their end. All of it blocks.
//!
//! Changes are applied to the snapshot's file, and not through etcd. So each key keeps its revisions and its version, no
//! lease runs meanwhile, and every machine gets the same bytes.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::File,
    io::{self, Seek},
};

use aws_lc_rs::digest;
use prost::Message;

use super::{Change, Pair, bolt, invalid, mirror, segment};

const KEYS: &[u8] = b"key";
const LEASES: &[u8] = b"lease";
/// These are about the source's own members and clients.
const NOT_MIRRORED: [&[u8]; 4] = [b"alarm", b"auth", b"authRoles", b"authUsers"];
const META: &[u8] = b"meta";
const COMPACTED_TO: &[u8] = b"finishedCompactRev";
/// Follows the revision of a deletion.
const TOMBSTONE: u8 = b't';
/// For a lease that had ended before anyone could ask what it was granted for.
const UNKNOWN_TTL: i64 = 60;
const SPOOL: &str = "spool";

#[derive(Clone, PartialEq, Message)]
struct Lease {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(int64, tag = "2")]
    ttl: i64,
}

pub struct Replay {
    snapshot: bolt::Database,
    /// The snapshot's own revision.
    base: i64,
    /// The changes after that, unless there are none.
    spool: Option<File>,
    pub revision: i64,
}

/// Takes changes in order, for a [`Replay`].
pub struct Spool {
    replay: Replay,
    writer: segment::Writer<File>,
}

/// What a record of etcd's is filed under.
fn record_key(revision: i64, index: i64) -> Vec<u8> {
    [&revision.to_be_bytes()[..], b"_", &index.to_be_bytes()].concat()
}

fn revision_in(record_key: &[u8]) -> io::Result<i64> {
    record_key.first_chunk().copied().map(i64::from_be_bytes).ok_or_else(|| invalid("a record has no revision"))
}

impl Spool {
    /// The first must be of the revision after the snapshot's.
    pub fn push(&mut self, change: &Change) -> io::Result<()> {
        self.replay.revision = change.revision();
        self.writer.push(change)
    }

    pub fn finish(self) -> io::Result<Replay> {
        let spool = Some(self.writer.finish()?).filter(|_| self.replay.revision > self.replay.base);
        Ok(Replay { spool, ..self.replay })
    }
}

impl Replay {
    pub fn of(snapshot: File) -> io::Result<Self> {
        let (snapshot, mut base) = (bolt::Database::open(snapshot)?, 1);
        // A compaction can remove the last records, if they were deletions.
        snapshot.each(META, |key, value| {
            if key == COMPACTED_TO {
                base = base.max(revision_in(value)?);
            }
            Ok(())
        })?;
        snapshot.each(KEYS, |key, _| revision_in(key).map(|revision| base = base.max(revision)))?;
        Ok(Self { snapshot, base, spool: None, revision: base })
    }

    /// `file` is empty, and open for reading and writing.
    pub fn continued_in(self, file: File) -> io::Result<Spool> {
        Ok(Spool { replay: self, writer: segment::Writer::new(file, SPOOL)? })
    }

    fn each_change(&self, mut visit: impl FnMut(Change) -> io::Result<()>) -> io::Result<()> {
        self.snapshot.each(KEYS, |key, value| {
            let change =
                Change { pair: Pair::decode(value)?, deleted: key.get(17) == Some(&TOMBSTONE), ..Change::default() };
            // A restore leaves a record with no key, to raise the revision.
            if change.pair.key.is_empty() { Ok(()) } else { visit(change) }
        })?;
        let Some(mut spool) = self.spool.as_ref() else { return Ok(()) };
        spool.rewind()?;
        segment::read(spool, SPOOL, self.base + 1..=self.revision, visit)
    }

    /// Visits the last change of each wanted key that exists, oldest first. It holds some 40 bytes for each.
    pub fn each_key(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(Change) -> io::Result<()>,
    ) -> io::Result<()> {
        let name =
            |key: &[u8]| digest::digest(&digest::SHA256, key).as_ref().first_chunk::<16>().copied().unwrap_or_default();
        let (mut last, mut number) = (BTreeMap::new(), 0_u64);
        self.each_change(|Change { pair, deleted, .. }| {
            number += 1;
            match (is_wanted(&pair.key), deleted) {
                (true, true) => last.remove(&name(&pair.key)),
                (true, false) => last.insert(name(&pair.key), number),
                (false, _) => None,
            };
            Ok(())
        })?;
        number = 0;
        self.each_change(|change| {
            number += 1;
            let is_last = is_wanted(&change.pair.key) && last.get(&name(&change.pair.key)) == Some(&number);
            if is_last { visit(change) } else { Ok(()) }
        })
    }

    /// Writes a snapshot with no history, so that a long log cannot fill the quota. It must be restored as compacted.
    /// `on_progress` is told the bytes of each key and value, and can call it off.
    pub fn write(&self, file: File, mut on_progress: impl FnMut(usize) -> io::Result<()>) -> io::Result<()> {
        let (mut writer, mut ttls) = (bolt::Writer::new(file, self.snapshot.page_bytes)?, BTreeMap::new());
        // In the order of their names, the keys come before the leases.
        for bucket in self.snapshot.buckets() {
            writer.bucket(bucket, |tree| match bucket {
                KEYS => {
                    self.records(&mut ttls, |key, value| on_progress(value.len()).and_then(|()| tree.push(key, value)))
                }
                LEASES => self.leases(&ttls)?.iter().try_for_each(|(key, value)| tree.push(key, value)),
                _ => self.snapshot.each(bucket, |key, value| tree.push(key, value)),
            })?;
        }
        writer.finish()
    }

    /// Writes the snapshot with all its history, as the start of a [`Mirror`](super::Mirror) with that key.
    pub fn write_mirror(
        &self,
        file: File,
        key: &str,
        mut on_progress: impl FnMut(usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut writer, revision) = (bolt::Writer::new(file, self.snapshot.page_bytes)?, self.base);
        let own = Pair {
            key: key.into(),
            value: revision.to_string().into(),
            create_revision: revision,
            mod_revision: revision,
            version: 1,
            lease: 0,
        };
        for bucket in self.snapshot.buckets() {
            writer.bucket(bucket, |tree| match bucket {
                KEYS => {
                    self.snapshot
                        .each(KEYS, |key, value| on_progress(value.len()).and_then(|()| tree.push(key, value)))?;
                    tree.push(&record_key(revision, i32::MAX.into()), &own.encode_to_vec())
                }
                LEASES => self.snapshot.each(LEASES, |key, value| {
                    let Lease { id, ttl } = Lease::decode(value)?;
                    tree.push(key, &Lease { id, ttl: mirror::longer(ttl) }.encode_to_vec())
                }),
                _ if NOT_MIRRORED.contains(&bucket) => Ok(()),
                _ => self.snapshot.each(bucket, |key, value| tree.push(key, value)),
            })?;
        }
        writer.finish()
    }

    /// Also notes the TTL of each lease that is in use.
    fn records(
        &self,
        ttls: &mut BTreeMap<i64, i64>,
        mut put: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut revision, mut index) = (0, 0);
        self.each_key(
            |_| true,
            |Change { pair, lease_ttl, .. }| {
                (revision, index) = (pair.mod_revision, if pair.mod_revision == revision { index + 1 } else { 0 });
                if pair.lease != 0 {
                    ttls.entry(pair.lease).and_modify(|ttl| *ttl = lease_ttl.max(*ttl)).or_insert(lease_ttl);
                }
                put(&record_key(revision, index), &pair.encode_to_vec())
            },
        )?;
        // etcd takes its revision from the last record. This is how its own tools raise it.
        if revision < self.revision { put(&record_key(self.revision, 0), &[]) } else { Ok(()) }
    }

    /// A key whose lease is missing would never expire.
    fn leases(&self, ttls: &BTreeMap<i64, i64>) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let mut leases = BTreeMap::new();
        self.snapshot.each(LEASES, |key, value| {
            leases.insert(key.to_vec(), value.to_vec());
            Ok(())
        })?;
        for (&id, &ttl) in ttls {
            match leases.entry(id.to_be_bytes().to_vec()) {
                Entry::Occupied(_) if ttl <= 0 => {}
                entry => {
                    *entry.or_default() = Lease { id, ttl: if ttl > 0 { ttl } else { UNKNOWN_TTL } }.encode_to_vec()
                }
            }
        }
        Ok(leases)
    }
}
