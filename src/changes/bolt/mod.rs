//! As much of bbolt's file format as an etcd snapshot uses: buckets of keys and values, none within another.
//!
//! A file is pages of one size. The first two each describe a tree, whose leaves name the buckets' own trees. A page is a
//! header and a table of elements, which point at keys and values behind the table, and it may run on into further pages.

mod read;
mod write;

pub use read::Database;
pub use write::Writer;

const MAGIC: u32 = 0xed0c_daed;
const VERSION: u32 = 2;
/// Of a page's header, of an element, and of a bucket's header.
const HEADER_BYTES: usize = 16;
/// What the checksum of a description covers.
const META_BYTES: usize = 56;

const BRANCH_PAGE: u16 = 0x01;
const LEAF_PAGE: u16 = 0x02;
const META_PAGE: u16 = 0x04;
const FREELIST_PAGE: u16 = 0x10;
const BUCKET_ELEMENT: u32 = 0x01;

/// FNV-1a.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

    fn written(pairs: &Pairs) -> std::fs::File {
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::new(file.try_clone().unwrap(), 4096).unwrap();
        writer.bucket(b"empty", |_| Ok(())).unwrap();
        writer.bucket(b"key", |tree| pairs.iter().try_for_each(|(key, value)| tree.push(key, value))).unwrap();
        writer.finish().unwrap();
        file
    }

    fn read(file: std::fs::File) -> std::io::Result<Pairs> {
        let mut pairs = Vec::new();
        Database::open(file)?.each(b"key", |key, value| {
            pairs.push((key.to_vec(), value.to_vec()));
            Ok(())
        })?;
        Ok(pairs)
    }

    #[test]
    fn trees_of_any_depth_are_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 2, 3, 700, 9000] {
            let pair = |number: u32| ([&number.to_be_bytes()[..], &[0; 200]].concat(), vec![7; random.usize(..5000)]);
            let pairs: Pairs = (0..count).map(pair).collect();
            assert!(read(written(&pairs)).unwrap() == pairs, "{count}");
        }
    }

    #[test]
    fn damage_never_causes_a_panic_or_an_endless_walk() {
        let pairs: Pairs = (0..40_u8).map(|number| (vec![number], vec![0; 900])).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let is_refused = |_: &u32| {
            let file = written(&pairs);
            let page = random.u64(..file.metadata().unwrap().len() / 4096);
            file.write_all_at(&[random.u8(..)], page * 4096 + random.u64(..48)).unwrap();
            read(file).is_err()
        };
        assert!((0..2000).filter(is_refused).count() > 100);
    }
}
