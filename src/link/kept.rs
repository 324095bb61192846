//! What is known of a machine between reconciles. It is packed, since a manager keeps it for thousands.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    net::IpAddr,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::Session;
use crate::protocol::{Desired, Hello, Leaf, Report};

/// Several times as long as a report can be on its way before its stream is given up.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

pub struct Kept {
    key: String,
    pub address: IpAddr,
    pub boot_id: String,
    /// Why the agent did not take the last document.
    pub refusal: Option<String>,
    clock_error: Option<SignedDuration>,
    /// The requests and the document, as compressed JSON.
    papers: Box<[u8]>,
    report: Stored,
    /// Hashes of the report as it came, so that a repeat need not be read, and of what in it is worth a reconcile.
    frame: u64,
    gist: u64,
}

enum Stored {
    /// A member's, which changes every time.
    Json(Box<[u8]>),
    Packed(Box<[u8]>),
}

impl Stored {
    fn new(report: &Report, json: &[u8]) -> io::Result<Self> {
        Ok(if report.proxy.is_some() { Self::Packed(pack(report)?) } else { Self::Json(json.into()) })
    }
}

type Papers = (BTreeMap<Leaf, String>, Option<Desired>);

fn pack(papers: &impl Serialize) -> io::Result<Box<[u8]>> {
    Ok(zstd::bulk::compress(&serde_json::to_vec(papers)?, 1)?.as_slice().into())
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_slice(&zstd::decode_all(packed)?)?)
}

fn hash(bytes: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes)
}

fn gist(report: Report) -> io::Result<u64> {
    let mut text = Vec::with_capacity(2048);
    serde_json::to_writer(&mut text, &report.without_counters())?;
    Ok(hash(&text))
}

/// Reading it as a message would first copy every field, which for a fleet's reports is much of the manager's work.
pub fn report_in(frame: &[u8]) -> Option<serde_json::Result<Report>> {
    frame.starts_with(br#"{"type":"report","#).then(|| serde_json::from_slice(frame))
}

fn clock_error(report: &Report) -> Option<SignedDuration> {
    Some(report.clock?.duration_since(Timestamp::now())).filter(|error| error.abs() > CLOCK_TOLERANCE)
}

impl Kept {
    pub fn new(key: String, address: IpAddr, hello: Hello) -> io::Result<Self> {
        let (papers, report) = (pack(&(hello.requests, hello.desired))?, serde_json::to_vec(&hello.report)?);
        let (clock_error, report) = (clock_error(&hello.report), Stored::new(&hello.report, &report)?);
        let gist = gist(hello.report)?;
        Ok(Self { key, address, boot_id: hello.boot_id, refusal: None, clock_error, papers, report, frame: 0, gist })
    }

    pub fn session(&self) -> io::Result<Session> {
        let ((requests, desired), mut report): (Papers, _) = (unpack(&self.papers)?, self.report()?);
        if let Some(refusal) = &self.refusal {
            report.problem = Some(format!("its agent refuses the desired state: {refusal}"));
        }
        let (key, requests, desired) = (self.key.clone(), Arc::new(requests), desired.map(Arc::new));
        Ok(Session { key, address: self.address, requests, desired, report, clock_error: self.clock_error })
    }

    pub fn report(&self) -> io::Result<Report> {
        match &self.report {
            Stored::Json(json) => Ok(serde_json::from_slice(json)?),
            Stored::Packed(packed) => unpack(packed),
        }
    }

    pub fn is_last_report(&self, frame: &[u8]) -> bool {
        self.frame == hash(frame)
    }

    /// `frame` holds `report`. Returns whether that is news.
    pub fn take_report(&mut self, report: Report, frame: &[u8]) -> io::Result<bool> {
        let was_wrong = std::mem::replace(&mut self.clock_error, clock_error(&report)).is_some();
        (self.report, self.frame) = (Stored::new(&report, frame)?, hash(frame));
        let before = std::mem::replace(&mut self.gist, gist(report)?);
        Ok(self.gist != before || was_wrong != self.clock_error.is_some())
    }

    pub fn desired(&self) -> io::Result<Option<Desired>> {
        Ok(unpack::<Papers>(&self.papers)?.1)
    }

    pub fn set_desired(&mut self, desired: Option<&Desired>) -> io::Result<()> {
        self.papers = pack(&(unpack::<Papers>(&self.papers)?.0, desired))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ToManager;

    #[test]
    fn a_document_and_a_report_come_out_as_they_went_in() {
        let desired: Desired = serde_json::from_str(include_str!("../stored_formats/desired-routes.json")).unwrap();
        let requests = BTreeMap::from([(Leaf::Admin, "request".to_owned())]);
        let (agent_version, boot_id, report) = Default::default();
        let hello = Hello { agent_version, boot_id, proof: None, requests: requests.clone(), desired: None, report };
        let mut kept = Kept::new("key".into(), [192, 0, 2, 1].into(), hello).unwrap();
        kept.set_desired(Some(&desired)).unwrap();
        for (report, is_news) in [
            (Report { free_bytes: 7, ..Report::default() }, false),
            (Report { exits: 1, ..Report::default() }, true),
            (Report { proxy: Some(Default::default()), ..Report::default() }, true),
        ] {
            let frame = serde_json::to_vec(&ToManager::Report(report.clone().into())).unwrap();
            assert!(!kept.is_last_report(&frame));
            assert_eq!(kept.take_report(report_in(&frame).unwrap().unwrap(), &frame).unwrap(), is_news);
            let session = kept.session().unwrap();
            assert!(kept.is_last_report(&frame) && session.report == report);
            assert_eq!((&*session.requests, session.desired.as_deref()), (&requests, Some(&desired)));
        }
    }
}
