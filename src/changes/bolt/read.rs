//! Going through a database in order, with one page of each level in memory.

use std::{collections::BTreeMap, fs::File, io, os::unix::fs::FileExt};

use super::{BRANCH_PAGE, BUCKET_ELEMENT, HEADER_BYTES, LEAF_PAGE, MAGIC, META_BYTES, VERSION, checksum};
use crate::changes::invalid;

const MAX_DEPTH: usize = 32;

/// Takes a leaf element's flags, key and value.
type Visit<'a> = &'a mut dyn FnMut(u64, &[u8], &[u8]) -> io::Result<()>;

pub struct Database {
    file: File,
    pub page_bytes: usize,
    pages: u64,
    /// Each one's header, which a small bucket's only page follows.
    buckets: BTreeMap<Vec<u8>, Vec<u8>>,
}

fn damaged() -> io::Error {
    invalid("the snapshot's database is damaged")
}

fn part(bytes: &[u8], at: usize, length: usize) -> io::Result<&[u8]> {
    bytes.get(at..at + length).ok_or_else(damaged)
}

fn number(bytes: &[u8], at: usize, length: usize) -> io::Result<u64> {
    Ok(part(bytes, at, length)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// The transaction, the size of a page and the root of the description at that place.
fn meta(file: &File, at: u64) -> io::Result<(u64, u64, u64)> {
    let mut meta = [0; META_BYTES + 8];
    file.read_exact_at(&mut meta, at + HEADER_BYTES as u64)?;
    let field = |at, length| number(&meta, at, length);
    let is_sound = (field(0, 4)?, field(4, 4)?) == (MAGIC.into(), VERSION.into())
        && field(META_BYTES, 8)? == checksum(&meta[..META_BYTES])
        && field(8, 4)? >= 512;
    if is_sound { Ok((field(48, 8)?, field(8, 4)?, field(16, 8)?)) } else { Err(damaged()) }
}

impl Database {
    pub fn open(file: File) -> io::Result<Self> {
        let first = meta(&file, 0)?;
        // A snapshot has the same twice, and a member's own file the last two.
        let (_, page_bytes, root) = first.max(meta(&file, first.1)?);
        let pages = file.metadata()?.len() / page_bytes;
        let mut database = Self { file, page_bytes: page_bytes as usize, pages, buckets: BTreeMap::new() };
        let (mut buckets, mut budget) = (BTreeMap::new(), pages);
        database.walk(&database.page(root)?, 0, &mut budget, &mut |_, name, header| {
            buckets.insert(name.to_vec(), header.to_vec());
            Ok(())
        })?;
        database.buckets = buckets;
        Ok(database)
    }

    pub fn buckets(&self) -> impl Iterator<Item = &[u8]> {
        self.buckets.keys().map(Vec::as_slice)
    }

    pub fn each(&self, bucket: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
        let header = self.buckets.get(bucket).ok_or_else(damaged)?;
        let root = match number(header, 0, 8)? {
            0 => header.get(HEADER_BYTES..).ok_or_else(damaged)?.to_vec(),
            id => self.page(id)?,
        };
        let mut budget = self.pages;
        self.walk(&root, 0, &mut budget, &mut |flags, key, value| match flags & u64::from(BUCKET_ELEMENT) {
            0 => visit(key, value),
            _ => Err(invalid("the snapshot's database has a bucket within a bucket, which no known etcd makes")),
        })
    }

    fn page(&self, id: u64) -> io::Result<Vec<u8>> {
        let left = self.pages.checked_sub(id).filter(|left| *left > 0).ok_or_else(damaged)?;
        let (mut page, at) = (vec![0; self.page_bytes], id * self.page_bytes as u64);
        self.file.read_exact_at(&mut page, at)?;
        let overflow = number(&page, 12, 4)?;
        if number(&page, 0, 8)? != id || overflow >= left {
            return Err(damaged());
        }
        page.resize(self.page_bytes * (overflow as usize + 1), 0);
        self.file.read_exact_at(&mut page[self.page_bytes..], at + self.page_bytes as u64)?;
        Ok(page)
    }

    /// `budget` is how many more pages a sound tree could have.
    fn walk(&self, page: &[u8], depth: usize, budget: &mut u64, visit: Visit<'_>) -> io::Result<()> {
        *budget = budget.checked_sub(1).filter(|_| depth < MAX_DEPTH).ok_or_else(damaged)?;
        let kind = number(page, 8, 2)? as u16;
        for at in (1..=number(page, 10, 2)? as usize).map(|index| index * HEADER_BYTES) {
            let field = |offset| Ok::<_, io::Error>(number(page, at + offset, 4)? as usize);
            match kind {
                BRANCH_PAGE => self.walk(&self.page(number(page, at + 8, 8)?)?, depth + 1, budget, visit)?,
                LEAF_PAGE => {
                    let (start, length) = (at + field(4)?, field(8)?);
                    visit(number(page, at, 4)?, part(page, start, length)?, part(page, start + length, field(12)?)?)?;
                }
                _ => return Err(damaged()),
            }
        }
        Ok(())
    }
}
