//! A primary server for one zone, on loopback, with wildcards, prerequisites and TSIG.

use std::sync::{Arc, Mutex};

use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{
        DNSClass, Name, RData, Record, RecordType, TSigResponseContext, TSigner,
        rdata::{CNAME, TXT},
    },
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    domain::Redacted,
    endpoint::{
        name_server::{absolute, plain, read_frame, write_frame},
        rfc2136::{Site, key, update::has},
    },
};

#[derive(Default)]
pub struct Zone {
    pub records: Vec<Record>,
    /// How many updates it got, those that change nothing included.
    pub updates: usize,
    /// Someone else adds this just before the next change arrives.
    pub racer: Option<Record>,
    pub refuses_updates: bool,
    pub does_not_sign: bool,
}

pub struct Fake {
    pub site: Site,
    pub zone: Arc<Mutex<Zone>>,
    _task: AbortOnDropHandle<()>,
}

/// Reads "name TYPE data".
pub fn record(line: &str) -> Record {
    let [name, kind, data] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let data = match kind {
        "TXT" => RData::TXT(TXT::try_from(data.to_owned()).unwrap()),
        "CNAME" => RData::CNAME(CNAME(absolute(data).unwrap())),
        _ => data.parse::<std::net::IpAddr>().unwrap().into(),
    };
    Record::from_rdata(absolute(name).unwrap(), 5, data)
}

impl Fake {
    pub async fn start(records: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Site {
            server: listener.local_addr().unwrap().to_string(),
            zone: "test".into(),
            key_name: "key".into(),
            algorithm: None,
            secret: Redacted::new("c2VjcmV0"),
        };
        let records = records.iter().copied().map(record).collect();
        let zone = Arc::new(Mutex::new(Zone { records, ..Zone::default() }));
        let (shared, signer) = (zone.clone(), key::signer(&site).unwrap());
        let task = tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                while let Ok(request) = read_frame(&mut stream).await {
                    let answer = shared.lock().unwrap().serve(&signer, &request);
                    write_frame(&mut stream, &answer).await.unwrap();
                }
            }
        });
        Self { site, zone, _task: AbortOnDropHandle::new(task) }
    }

    /// The zone as sorted lines, with ownership records cut to their instance.
    pub fn lines(&self) -> Vec<String> {
        let line = |record: &Record| {
            let data = record.data.to_string();
            let data = data.split(',').next().unwrap().trim_end_matches('.');
            format!("{} {} {data}", plain(&record.name), record.record_type())
        };
        let mut lines: Vec<_> = self.zone.lock().unwrap().records.iter().map(line).collect();
        lines.sort();
        lines
    }
}

impl Zone {
    fn serve(&mut self, signer: &TSigner, bytes: &[u8]) -> Vec<u8> {
        let request = Message::from_vec(bytes).unwrap();
        let (tsig, query) = (request.signature().unwrap(), &request.queries[0]);
        let mut answer = Message::error_msg(request.id, request.op_code, ResponseCode::NotAuth);
        let context = if tsig.name != *signer.signer_name() {
            TSigResponseContext::unknown_key(request.id, tsig.data.time, tsig.name.clone())
        } else if signer.verify_message_byte(bytes, None, true).is_err() {
            TSigResponseContext::bad_signature(request.id, tsig.data.time, signer.clone())
        } else {
            if request.op_code == OpCode::Query {
                (answer.metadata.authoritative, answer.metadata.response_code) = (true, ResponseCode::NoError);
                answer.answers = self.look_up(&query.name, query.query_type);
            } else if plain(&query.name) == "test" {
                answer.metadata.response_code = self.update(&request.answers, &request.authorities);
            }
            TSigResponseContext::new(request.id, tsig.data.time, signer.clone(), tsig.data.mac.clone(), None)
        };
        if !self.does_not_sign {
            answer.set_signature(context.sign(&answer.to_vec().unwrap()).unwrap());
        }
        answer.to_vec().unwrap()
    }

    fn set(&self, name: &Name, kind: RecordType) -> Vec<Record> {
        let is_of_kind = |record: &Record| kind == RecordType::ANY || record.record_type() == kind;
        self.records.iter().filter(|record| record.name == *name && is_of_kind(record)).cloned().collect()
    }

    fn look_up(&self, name: &Name, kind: RecordType) -> Vec<Record> {
        let mut encloser = name.clone();
        while !encloser.is_root() && !self.records.iter().any(|record| encloser.zone_of(&record.name)) {
            encloser = encloser.base_name();
        }
        let source = if encloser == *name { encloser } else { encloser.prepend_label("*").unwrap() };
        let found = [self.set(&source, RecordType::CNAME), self.set(&source, kind)];
        let found = found.into_iter().find(|set| !set.is_empty()).unwrap_or_default();
        found.into_iter().map(|record| Record::from_rdata(name.clone(), record.ttl, record.data)).collect()
    }

    fn update(&mut self, prerequisites: &[Record], changes: &[Record]) -> ResponseCode {
        self.updates += 1;
        if self.refuses_updates {
            return ResponseCode::Refused;
        }
        if !changes.is_empty() {
            self.records.extend(self.racer.take());
        }
        for needed in prerequisites {
            assert_eq!(needed.ttl, 0);
            let set = self.set(&needed.name, needed.record_type());
            if needed.dns_class == DNSClass::NONE {
                if !set.is_empty() {
                    return ResponseCode::YXRRSet;
                }
            } else if !set.contains(needed) || !set.iter().all(|held| prerequisites.contains(held)) {
                return ResponseCode::NXRRSet;
            }
        }
        for change in changes {
            let (kind, held) = (change.record_type(), self.set(&change.name, RecordType::ANY));
            if change.dns_class == DNSClass::ANY {
                self.records.retain(|record| record.name != change.name || record.record_type() != kind);
            } else if held.is_empty() || kind != RecordType::CNAME && !has(&held, RecordType::CNAME) {
                self.records.push(change.clone());
            }
        }
        ResponseCode::NoError
    }
}
