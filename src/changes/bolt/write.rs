//! Making a database from keys that come in order, leaves first.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    mem::take,
};

use super::{BRANCH_PAGE, BUCKET_ELEMENT, FREELIST_PAGE, HEADER_BYTES, LEAF_PAGE, MAGIC, META_PAGE, VERSION, checksum};

const FREELIST: u64 = 2;
const BUFFER_BYTES: usize = 256 << 10;
/// With etcd's keys of 17 bytes, these fill a page of 4 KiB.
const CHILDREN: usize = 120;

pub struct Writer {
    output: BufWriter<File>,
    page_bytes: usize,
    next_page: u64,
    buckets: Vec<(Vec<u8>, u64)>,
}

pub struct Tree<'a> {
    writer: &'a mut Writer,
    flags: u32,
    leaf: Vec<(Vec<u8>, Vec<u8>)>,
    leaf_bytes: usize,
    /// From the bottom up, the first key and the ID of each page that has no parent yet.
    orphans: Vec<Vec<(Vec<u8>, u64)>>,
}

fn short(number: usize) -> io::Result<[u8; 4]> {
    Ok(u32::try_from(number).map_err(io::Error::other)?.to_le_bytes())
}

impl Writer {
    pub fn new(mut file: File, page_bytes: usize) -> io::Result<Self> {
        file.seek(SeekFrom::Start(FREELIST * page_bytes as u64))?;
        let output = BufWriter::with_capacity(BUFFER_BYTES, file);
        let mut writer = Self { output, page_bytes, next_page: FREELIST, buckets: Vec::new() };
        writer.page(FREELIST_PAGE, 0, &[])?;
        Ok(writer)
    }

    /// Buckets, and the keys of each, must come in order.
    pub fn bucket(&mut self, name: &[u8], fill: impl FnOnce(&mut Tree<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut tree = self.tree(0);
        fill(&mut tree)?;
        let root = tree.finish()?;
        self.buckets.push((name.to_vec(), root));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let (buckets, mut tree) = (take(&mut self.buckets), self.tree(BUCKET_ELEMENT));
        for (name, root) in buckets {
            tree.push(&name, &[root.to_le_bytes(), [0; 8]].concat())?;
        }
        let (root, pages) = (tree.finish()?, self.next_page);
        self.output.rewind()?;
        self.next_page = 0;
        for transaction in [0, 1] {
            let mut meta = [MAGIC.to_le_bytes(), VERSION.to_le_bytes(), short(self.page_bytes)?, [0; 4]].concat();
            meta.extend([root, 0, FREELIST, pages, transaction].map(u64::to_le_bytes).concat());
            meta.extend(checksum(&meta).to_le_bytes());
            self.page(META_PAGE, 0, &meta)?;
        }
        self.output.flush()
    }

    fn tree(&mut self, flags: u32) -> Tree<'_> {
        Tree { writer: self, flags, leaf: Vec::new(), leaf_bytes: HEADER_BYTES, orphans: Vec::new() }
    }

    fn page(&mut self, kind: u16, count: usize, body: &[u8]) -> io::Result<u64> {
        let (id, pages) = (self.next_page, (HEADER_BYTES + body.len()).div_ceil(self.page_bytes));
        let count = u16::try_from(count).map_err(io::Error::other)?;
        let padding = vec![0; pages * self.page_bytes - HEADER_BYTES - body.len()];
        for part in
            [&id.to_le_bytes()[..], &kind.to_le_bytes(), &count.to_le_bytes(), &short(pages - 1)?, body, &padding]
        {
            self.output.write_all(part)?;
        }
        self.next_page += pages as u64;
        Ok(id)
    }
}

impl Tree<'_> {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let bytes = HEADER_BYTES + key.len() + value.len();
        if self.leaf.len() >= 2 && self.leaf_bytes + bytes > self.leaf_bytes.next_multiple_of(self.writer.page_bytes) {
            self.end_leaf()?;
        }
        self.leaf.push((key.to_vec(), value.to_vec()));
        self.leaf_bytes += bytes;
        Ok(())
    }

    fn end_leaf(&mut self) -> io::Result<()> {
        let (pairs, mut table, mut data) = (take(&mut self.leaf), Vec::new(), Vec::with_capacity(self.leaf_bytes));
        self.leaf_bytes = HEADER_BYTES;
        for (index, (key, value)) in pairs.iter().enumerate() {
            let distance = (pairs.len() - index) * HEADER_BYTES + data.len();
            table.extend([self.flags.to_le_bytes(), short(distance)?, short(key.len())?, short(value.len())?].concat());
            data.extend_from_slice(key);
            data.extend_from_slice(value);
        }
        let id = self.writer.page(LEAF_PAGE, pairs.len(), &[table, data].concat())?;
        self.adopt(0, pairs.into_iter().next().unwrap_or_default().0, id)
    }

    fn adopt(&mut self, level: usize, key: Vec<u8>, id: u64) -> io::Result<()> {
        self.orphans.resize_with(self.orphans.len().max(level + 1), Vec::new);
        self.orphans[level].push((key, id));
        // Two are left for the last branch, since bbolt panics on one with a single child.
        if self.orphans[level].len() == CHILDREN + 2 { self.end_branch(level, CHILDREN) } else { Ok(()) }
    }

    fn end_branch(&mut self, level: usize, count: usize) -> io::Result<()> {
        let children: Vec<_> = self.orphans[level].drain(..count).collect();
        let (mut table, mut data) = (Vec::new(), Vec::new());
        for (index, (key, id)) in children.iter().enumerate() {
            table.extend([short((count - index) * HEADER_BYTES + data.len())?, short(key.len())?].concat());
            table.extend(id.to_le_bytes());
            data.extend_from_slice(key);
        }
        let id = self.writer.page(BRANCH_PAGE, count, &[table, data].concat())?;
        self.adopt(level + 1, children.into_iter().next().unwrap_or_default().0, id)
    }

    /// Returns the root.
    fn finish(mut self) -> io::Result<u64> {
        self.end_leaf()?;
        let mut level = 0;
        loop {
            match self.orphans[level][..] {
                [(_, root)] if level + 1 == self.orphans.len() => return Ok(root),
                _ => self.end_branch(level, self.orphans[level].len())?,
            }
            level += 1;
        }
    }
}
