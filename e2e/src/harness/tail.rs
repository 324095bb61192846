//! Follows one of the lab's logs of JSON lines.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use anyhow::Result;
use serde_json::Value;

use super::lab;

pub struct Tail {
    path: PathBuf,
    file: File,
    /// The start of a line that is still being written.
    unread: Vec<u8>,
}

impl Tail {
    pub fn from_now(name: &str) -> Result<Self> {
        let path = lab::folder()?.join("logs").join(name);
        let mut file = File::open(&path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { path, file, unread: Vec::new() })
    }

    /// The entries since the last call. The API server rotates its log in a long run.
    pub fn read(&mut self) -> Result<Vec<Value>> {
        let is_rotated = fs::metadata(&self.path)?.ino() != self.file.metadata()?.ino();
        self.file.read_to_end(&mut self.unread)?;
        if is_rotated {
            self.file = File::open(&self.path)?;
            self.file.read_to_end(&mut self.unread)?;
        }
        let whole = self.unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let text: Vec<_> = self.unread.drain(..whole).collect();
        // The very first line may be the second half of one.
        Ok(text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}
