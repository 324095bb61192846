//! The manager's writes to Kubernetes and to AWS.

use std::sync::Mutex;

use anyhow::{Context, Result};

use super::{Json, Tail, locked};

static RECORD: Mutex<Option<Record>> = Mutex::new(None);

struct Record {
    audit: Tail,
    aws: Tail,
    writes: Vec<String>,
}

pub(super) fn start_recording() -> Result<()> {
    let (audit, aws) = (Tail::from_now("audit.log")?, Tail::from_now("aws-calls.jsonl")?);
    *locked(&RECORD) = Some(Record { audit, aws, writes: Vec::new() });
    Ok(())
}

/// Every one since the scenario began, leases aside. No two are equal, and new ones come last.
pub fn manager_writes() -> Result<Vec<String>> {
    let mut record = locked(&RECORD);
    let Record { audit, aws, writes } = record.as_mut().context("no scenario is running")?;
    for entry in audit.read()? {
        if entry["objectRef"]["resource"] != "leases" {
            let [at, verb, uri] = ["stageTimestamp", "verb", "requestURI"].map(|field| entry[field].text());
            writes.push(format!("{at} {verb} {uri}"));
        }
    }
    for entry in aws.read()? {
        let action = entry["action"].text();
        if !["Describe", "Get", "List"].iter().any(|read| action.starts_with(read)) {
            writes.push(format!("AWS call {}: {action}", writes.len()));
        }
    }
    Ok(writes.clone())
}
