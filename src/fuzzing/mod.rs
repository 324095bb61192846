//! What must hold of any bytes that come from outside. `make fuzz` searches for a counterexample,
//! and the tests try seeded ones. No released binary has this module.
//!
//! Each check panics on a violation, and returns whether the input was accepted.

#[cfg(test)]
mod tests;

use std::fmt::Debug;

use futures::FutureExt;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    agent::{Segment, parse_manifest},
    changes::segment,
    domain::{EtcdVersion, Schedule, Until},
    gateway::keys::{Prefix, Routes, Span},
    protocol::{Call, MAX_CALL_BYTES, ToAgent, ToManager},
};

/// Parts the fields of an input that has several.
const SEPARATOR: u8 = b'|';

/// What is read gets stored and compared, so it must come back the same.
fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let text = serde_json::to_string(value).expect("it can be written");
    assert_eq!(&serde_json::from_str::<T>(&text).expect("it can be read again"), value);
}

/// A message on the control stream, in either direction.
pub fn message(input: &[u8]) -> bool {
    let request = serde_json::from_slice::<ToAgent>(input).inspect(survives);
    let answer = serde_json::from_slice::<ToManager>(input).inspect(survives);
    if let Ok(general) = serde_json::from_slice::<ToManager>(input) {
        assert_eq!(answer.as_ref().ok(), Some(&general), "the short way to a report reads something else");
    }
    if let Ok(ToManager::Report(report)) = &answer {
        assert!(!report.is_news_after(report), "a report that repeats would start reconciles without end");
    }
    request.is_ok_and(|request| request != ToAgent::Unknown) || answer.is_ok_and(|answer| answer != ToManager::Unknown)
}

/// What anyone may send to the manager's port.
pub fn call(input: &[u8]) -> bool {
    let mut rest = input;
    let call = Call::receive(&mut rest).now_or_never().expect("a slice never waits");
    assert!(input.len() - rest.len() <= 4 + MAX_CALL_BYTES, "it has read past its limit");
    call.inspect(survives).is_ok()
}

pub fn manifest(input: &[u8]) -> bool {
    parse_manifest(input).inspect(survives).is_some()
}

/// Takes `NAME|CONTENT` of a segment of the log, as it is within zstd, whose checksum no mutation would pass.
pub fn segment(input: &[u8]) -> bool {
    let [name, content] = input.splitn(2, |byte| *byte == SEPARATOR).collect::<Vec<_>>()[..] else { return false };
    let _ = segment::read(content, "log", 1..=1, |_| Ok(()));
    let Some(Segment { first, last, .. }) = Segment::parse(&String::from_utf8_lossy(name)) else { return false };
    let mut revisions = Vec::new();
    let read = segment::read_plain(content, "log", first..=last, |change| {
        revisions.push(change.revision());
        Ok(())
    });
    revisions.dedup();
    assert!(read.is_err() || revisions.into_iter().eq(first..=last), "a replay would skip or repeat a revision");
    read.is_ok()
}

pub fn until(input: &[u8]) -> bool {
    let now = Timestamp::constant(1_800_000_000, 0);
    let Ok(until) = Until::parse(&String::from_utf8_lossy(input), now) else { return false };
    if let Until::Time(time) = until {
        assert_eq!(Until::parse(&time.to_string(), now), Ok(until), "the CLI would ask for another time than it shows");
    }
    true
}

pub fn version(input: &[u8]) -> bool {
    let Ok(version) = String::from_utf8_lossy(input).parse::<EtcdVersion>() else { return false };
    survives(&version);
    // It becomes part of a path, a URL and a unit.
    assert!(version.to_string().bytes().all(|byte| byte.is_ascii_digit() || b"v.".contains(&byte)));
    assert!(!(version.is_kine() && version.is_supported()));
    assert!(version.needed_before_upgrade().is_none_or(|needed| needed > version && needed.minor == version.minor));
    true
}

pub fn schedule(input: &[u8]) -> bool {
    let Ok(schedule) = String::from_utf8_lossy(input).parse::<Schedule>() else { return false };
    let now = Timestamp::constant(1_800_000_000, 0);
    assert!(schedule.next_after(now).is_none_or(|next| next > now), "backups would be taken without end");
    true
}

/// How etcd reads a range.
pub fn selects(key: &[u8], end: &[u8], candidate: &[u8]) -> bool {
    match end {
        [] => candidate == key,
        [0] => candidate >= key,
        _ => key <= candidate && candidate < end,
    }
}

/// Takes `ROUTE|KEY|END|CANDIDATE`. The route, with a slash, also serves as a tenant's prefix.
pub fn key_range(input: &[u8]) -> bool {
    let [route, key, end, candidate] = input.splitn(4, |byte| *byte == SEPARATOR).collect::<Vec<_>>()[..] else {
        return false;
    };
    let Ok(route) = str::from_utf8(route) else { return false };

    let prefix = Prefix::new(&format!("{route}/")).expect("it ends in a slash");
    let (mut inner_key, mut inner_end) = (key.to_vec(), end.to_vec());
    prefix.add_to_range(&mut inner_key, &mut inner_end);
    let mut seen = candidate.to_vec();
    let is_own = prefix.remove(&mut seen);
    assert_eq!(selects(&inner_key, &inner_end, candidate), is_own && selects(key, end, &seen), "a tenant's range");

    let routes = Routes::new([(route, ())]);
    if let Ok(store) = routes.store_of(&Span::new(key, end))
        && selects(key, end, candidate)
    {
        assert_eq!(store.is_some(), is_own || candidate == route.as_bytes(), "a key is sought in the wrong store");
    }
    true
}
