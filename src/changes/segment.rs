//! Whole revisions as bytes: one zstd frame with a title line, and then changes in protobuf, each after its length.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    ops::RangeInclusive,
};

use prost::Message;

use super::{Change, invalid};

const ZSTD_LEVEL: i32 = 1;
/// Far above the largest request that etcd can sensibly be set to take.
const MAX_CHANGE_BYTES: u32 = 256 << 20;

fn title(source: &str) -> String {
    format!("capi-etcd changes 1 {source}\n")
}

pub struct Writer<W: Write> {
    encoder: zstd::Encoder<'static, W>,
    buffer: Vec<u8>,
    /// Before compression.
    pub bytes: usize,
}

impl<W: Write> Writer<W> {
    /// `source` tells this store's changes from any other's.
    pub fn new(output: W, source: &str) -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(output, ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.write_all(title(source).as_bytes())?;
        Ok(Self { encoder, buffer: Vec::new(), bytes: 0 })
    }

    pub fn push(&mut self, change: &Change) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.extend(u32::try_from(change.encoded_len()).map_err(io::Error::other)?.to_be_bytes());
        change.encode(&mut self.buffer)?;
        self.bytes += self.buffer.len();
        self.encoder.write_all(&self.buffer)
    }

    pub fn finish(self) -> io::Result<W> {
        self.encoder.finish()
    }
}

/// Fails unless the input holds exactly these revisions of `source`, in order. Only its end proves it whole, so after a
/// failure, nothing that `visit` has seen counts.
pub fn read(
    input: impl Read,
    source: &str,
    revisions: RangeInclusive<i64>,
    visit: impl FnMut(Change) -> io::Result<()>,
) -> io::Result<()> {
    read_plain(BufReader::new(zstd::Decoder::new(input)?), source, revisions, visit)
}

pub fn read_plain(
    mut input: impl BufRead,
    source: &str,
    revisions: RangeInclusive<i64>,
    mut visit: impl FnMut(Change) -> io::Result<()>,
) -> io::Result<()> {
    let (title, mut buffer) = (title(source), Vec::new());
    input.by_ref().take(title.len() as u64).read_to_end(&mut buffer)?;
    if buffer != title.as_bytes() {
        return Err(invalid("it is of another store"));
    }
    let mut last = None::<i64>;
    while !input.fill_buf()?.is_empty() {
        let mut length = [0; 4];
        input.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        buffer.clear();
        if length > MAX_CHANGE_BYTES || input.by_ref().take(length.into()).read_to_end(&mut buffer)? < length as usize {
            return Err(invalid("it is cut short"));
        }
        let change = Change::decode(&buffer[..])?;
        let revision = change.revision();
        let follows =
            last.map_or(revision == *revisions.start(), |last| matches!(revision.checked_sub(last), Some(0 | 1)));
        if !follows || !revisions.contains(&revision) {
            return Err(invalid(format!("it has revision {revision} out of place")));
        }
        last = Some(revision);
        visit(change)?;
    }
    if last == Some(*revisions.end()) { Ok(()) } else { Err(invalid("it is cut short")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::changes::Pair;

    fn written(source: &str, revisions: &[i64]) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), source).unwrap();
        for &mod_revision in revisions {
            let pair = Pair { key: b"key".into(), mod_revision, ..Pair::default() };
            writer.push(&Change { pair, ..Change::default() }).unwrap();
        }
        writer.finish().unwrap()
    }

    fn revisions(bytes: &[u8]) -> Result<Vec<i64>, String> {
        let mut found = Vec::new();
        let visit = |change: Change| {
            found.push(change.revision());
            Ok(())
        };
        read(bytes, "ours", 5..=7, visit).map_err(|error| error.to_string())?;
        Ok(found)
    }

    #[test]
    fn only_the_named_revisions_of_the_named_store_are_read() {
        assert_eq!(revisions(&written("ours", &[5, 5, 6, 7])).unwrap(), [5, 5, 6, 7]);
        for (source, held, cause) in [
            ("ours2", &[5, 6, 7][..], "it is of another store"),
            ("ours", &[5, 6], "it is cut short"),
            ("ours", &[6, 7], "it has revision 6 out of place"),
            ("ours", &[5, 7], "it has revision 7 out of place"),
            ("ours", &[5, 6, 5, 6, 7], "it has revision 5 out of place"),
            ("ours", &[5, 6, 7, 8], "it has revision 8 out of place"),
        ] {
            assert_eq!(revisions(&written(source, held)).unwrap_err(), cause);
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_noticed() {
        let whole = written("ours", &[5, 6, 7, 7]);
        assert!((0..whole.len()).all(|length| revisions(&whole[..length]).is_err()));
    }
}
