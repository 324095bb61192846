//! Just enough of etcd's write-ahead log to find its end, and to commit all of it. It blocks.
//!
//! A segment is a run of frames: a length, a record, and padding to 8 bytes. Each record carries
//! the CRC-32C of all data so far, and each segment opens with the value to go on from.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use prost::Message;

use super::{Error, files};
use crate::protocol::LogEnd;

const ENTRY: i64 = 2;
const STATE: i64 = 3;
const CRC: i64 = 4;
const SNAPSHOT: i64 = 5;
const LENGTH_BYTES: u64 = 8;
const SECTOR_BYTES: u64 = 512;

#[derive(Message)]
struct Record {
    #[prost(int64, required, tag = "1")]
    kind: i64,
    #[prost(uint32, required, tag = "2")]
    crc: u32,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Entry {
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
}

#[derive(Message)]
struct Snapshot {
    #[prost(uint64, tag = "1")]
    index: u64,
    #[prost(uint64, tag = "2")]
    term: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct HardState {
    #[prost(uint64, required, tag = "1")]
    term: u64,
    #[prost(uint64, required, tag = "2")]
    vote: u64,
    #[prost(uint64, required, tag = "3")]
    commit: u64,
}

/// The last of each thing in one or more segments.
#[derive(Default)]
struct Tail {
    entry: Option<LogEnd>,
    snapshot: Option<LogEnd>,
    state: Option<HardState>,
    /// Where the next record goes, and the CRC that it continues.
    offset: u64,
    crc: u32,
}

impl Tail {
    fn end(&self) -> Option<LogEnd> {
        match (self.entry, self.snapshot) {
            // A snapshot from the leader supersedes the entries that the member had.
            (Some(entry), Some(snap)) if snap.index > entry.index || snap.term > entry.term => Some(snap),
            (entry, snapshot) => entry.or(snapshot),
        }
    }
}

/// `member` is the folder that holds `wal`.
pub fn end(member: &Path) -> Result<LogEnd, Error> {
    read(member).map(|(_, _, end)| end)
}

/// Marks every entry as committed, since `--force-new-cluster` drops the others. The commit index
/// on disk lags, so those can include acknowledged writes. Only ever for a copy.
pub fn commit_all(member: &Path) -> Result<LogEnd, Error> {
    let (path, tail, end) = read(member)?;
    let state = tail.state.unwrap_or_default();
    let state = HardState { term: state.term.max(end.term), commit: end.index, ..state };
    let (bytes, _) = frame(STATE, state.encode_to_vec(), tail.crc);
    let append = |file: File| {
        file.set_len(tail.offset)?;
        file.write_all_at(&bytes, tail.offset)
    };
    File::options().write(true).open(&path).and_then(append).map_err(files::at(&path))?;
    Ok(end)
}

/// Also returns the CRC that the next record continues.
fn frame(kind: i64, data: Vec<u8>, crc: u32) -> (Vec<u8>, u32) {
    let crc = crc32c::crc32c_append(crc, &data);
    let record = Record { kind, crc, data }.encode_to_vec();
    let padding = record.len().next_multiple_of(8) - record.len();
    let flag = if padding == 0 { 0 } else { (0x80 | padding as u64) << 56 };
    let length = (record.len() as u64 | flag).to_le_bytes();
    ([&length[..], &record[..], &[0; 8][..padding]].concat(), crc)
}

/// Goes back from the last segment only as far as the last entry. Also returns that segment.
fn read(member: &Path) -> Result<(PathBuf, Tail, LogEnd), Error> {
    let folder = member.join("wal");
    let empty = || files::at(&folder)(io::Error::other("it holds no log"));
    let mut names = files::list(&folder)?;
    names.retain(|name| name.ends_with(".wal"));
    names.sort();
    let last = folder.join(names.pop().ok_or_else(empty)?);
    let mut tail = scan(&last, true).map_err(files::at(&last))?;
    while tail.entry.is_none()
        && let Some(name) = names.pop()
    {
        let path = folder.join(name);
        let earlier = scan(&path, false).map_err(files::at(&path))?;
        tail.entry = earlier.entry;
        tail.snapshot = tail.snapshot.max(earlier.snapshot);
        tail.state = tail.state.or(earlier.state);
    }
    let end = tail.end().ok_or_else(empty)?;
    Ok((last, tail, end))
}

fn scan(path: &Path, may_be_torn: bool) -> io::Result<Tail> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let (mut reader, mut tail, mut bytes) = (BufReader::new(file), Tail::default(), Vec::new());
    while tail.offset + LENGTH_BYTES <= size {
        let mut length = [0; 8];
        reader.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length == 0 {
            break;
        }
        let padding = if length >> 63 == 1 { (length >> 56) & 7 } else { 0 };
        let (start, length) = (tail.offset + LENGTH_BYTES, length & (u64::MAX >> 8));
        let next = start + length + padding;
        let mut record = None;
        if next <= size {
            bytes.resize((length + padding) as usize, 0);
            reader.read_exact(&mut bytes)?;
            record = Record::decode(&bytes[..length as usize])
                .ok()
                .filter(|record| record.kind == CRC || record.crc == crc32c::crc32c_append(tail.crc, &record.data));
        }
        let Some(Record { kind, crc, data }) = record else {
            if may_be_torn && (next > size || has_unwritten_sector(&bytes, start)) {
                break;
            }
            return Err(io::Error::other(format!("the log is damaged at byte {}", tail.offset)));
        };
        match kind {
            ENTRY => {
                let Entry { term, index } = Entry::decode(&data[..])?;
                tail.entry = Some(LogEnd { term, index });
            }
            SNAPSHOT => {
                let Snapshot { term, index } = Snapshot::decode(&data[..])?;
                tail.snapshot = tail.snapshot.max(Some(LogEnd { term, index }));
            }
            STATE => tail.state = Some(HardState::decode(&data[..])?),
            _ => {}
        }
        (tail.offset, tail.crc) = (next, crc);
    }
    Ok(tail)
}

/// How etcd tells a write that a crash cut short, and so nobody was told of, from damage.
fn has_unwritten_sector(bytes: &[u8], offset: u64) -> bool {
    let first = (SECTOR_BYTES - offset % SECTOR_BYTES) as usize;
    let (first, rest) = bytes.split_at(first.min(bytes.len()));
    let mut sectors = std::iter::once(first).chain(rest.chunks(SECTOR_BYTES as usize));
    sectors.any(|sector| sector.iter().all(|byte| *byte == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    type Item = (i64, Vec<u8>);

    fn entry(term: u64, index: u64) -> Item {
        (ENTRY, Entry { term, index }.encode_to_vec())
    }

    fn snapshot(term: u64, index: u64) -> Item {
        (SNAPSHOT, Snapshot { term, index }.encode_to_vec())
    }

    /// `spoil` gets the last segment, before it is filled up with zeros.
    fn log(segments: &[&[Item]], spoil: fn(&mut Vec<u8>)) -> tempfile::TempDir {
        let (member, mut crc) = (tempfile::tempdir().unwrap(), 0);
        std::fs::create_dir(member.path().join("wal")).unwrap();
        for (number, items) in segments.iter().enumerate() {
            let mut bytes = Vec::new();
            for (kind, data) in [(CRC, vec![])].iter().chain(*items) {
                let (framed, next) = frame(*kind, data.clone(), crc);
                bytes.extend(framed);
                crc = next;
            }
            if number + 1 == segments.len() {
                spoil(&mut bytes);
                bytes.resize(4096, 0);
            }
            std::fs::write(member.path().join(format!("wal/{number}-0.wal")), bytes).unwrap();
        }
        member
    }

    fn end_of(segments: &[&[Item]]) -> (u64, u64) {
        let LogEnd { term, index } = end(log(segments, |_| {}).path()).unwrap();
        (term, index)
    }

    #[test]
    fn the_end_is_the_entry_written_last_or_a_later_snapshot() {
        assert_eq!(end_of(&[&[entry(1, 8), entry(1, 9), entry(2, 8)]]), (2, 8));
        assert_eq!(end_of(&[&[entry(1, 9)], &[snapshot(1, 5)]]), (1, 9));
        assert_eq!(end_of(&[&[entry(1, 9)], &[snapshot(3, 50)]]), (3, 50));
    }

    #[test]
    fn committing_drops_a_torn_tail_and_keeps_term_and_vote() {
        let state = HardState { term: 3, vote: 7, commit: 1 };
        let items = [entry(2, 1), (STATE, state.encode_to_vec()), entry(2, 2)];
        let member = log(&[&items], |bytes| bytes.extend(&frame(ENTRY, vec![1; 999], 0).0[..99]));
        assert_eq!(commit_all(member.path()).unwrap(), LogEnd { term: 2, index: 2 });
        let tail = scan(&member.path().join("wal/0-0.wal"), false).unwrap();
        assert_eq!(tail.state, Some(HardState { commit: 2, ..state }));
    }

    #[test]
    fn damage_is_not_taken_for_the_end() {
        let member = log(&[&[entry(1, 1), entry(1, 2)]], |bytes| bytes[28] ^= 1);
        assert!(end(member.path()).unwrap_err().to_string().contains("damaged"));
    }
}
