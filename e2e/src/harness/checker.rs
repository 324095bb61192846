//! Having Porcupine judge a history, through e2e/tools/porcupine.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;

use super::{
    clients::{Record, Request},
    prelude::*,
};

const TIME_LIMIT: &str = "60s";

/// Keys, by what is wrong with them.
#[derive(Debug, Deserialize)]
struct Verdict {
    illegal: Vec<String>,
    undecided: Vec<String>,
}

fn judge(history: &[Record], file: &Path) -> Result<Verdict> {
    fs::write(file, serde_json::to_vec(history)?)?;
    Ok(serde_json::from_str(&lab::host(&["porcupine", &file.display().to_string(), TIME_LIMIT])?)?)
}

/// Leaves the history among the lab's logs, which are saved if the soak fails.
pub fn is_linearizable(history: &[Record], seed: u64) -> Result<()> {
    let name = format!("history-{seed}.json");
    let Verdict { illegal, undecided } = judge(history, &lab::folder()?.join("logs").join(&name))?;
    ensure!(illegal.is_empty(), "the history is not linearizable on {illegal:?}; {name}.html draws the first");
    ensure!(undecided.is_empty(), "in {TIME_LIMIT}, Porcupine could not decide on {undecided:?} of {name}");
    ensure!(history.iter().any(|record| record.swapped), "the history proves little: no swap has succeeded");
    say("Porcupine finds the history linearizable");
    Ok(())
}

/// Adds to a copy of the history an acknowledged write that the store never saw, just before the
/// last read of the busiest key on which no unknown outcome could explain that read.
pub fn sees_a_dropped_write(history: &[Record]) -> Result<()> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for record in history {
        keys.entry(&record.key).or_default().push(record);
    }
    let certain = keys.values().filter(|records| records.iter().all(|record| record.answered.is_some()));
    let busiest = certain.max_by_key(|records| records.len()).and_then(|records| records.last());
    let last_read = *busiest.context("every key has an unknown outcome")?;
    let dropped = Record {
        kind: Request::Write,
        value: "dropped".into(),
        called: last_read.called - 2,
        answered: Some(last_read.called - 1),
        ..last_read.clone()
    };
    let folder = tempfile::tempdir()?;
    let verdict = judge(&[history, &[dropped]].concat(), &folder.path().join("doctored.json"))?;
    let key = &last_read.key;
    ensure!(verdict.illegal == [key.as_str()], "with a dropped write to {key}, the verdict is {verdict:?}");
    say(format!("Porcupine rejects a copy of it in which a write to {key} is dropped"));
    Ok(())
}
