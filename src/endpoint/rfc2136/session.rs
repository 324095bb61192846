//! Signed questions and updates for one zone.

use hickory_proto::{
    op::{Message, OpCode, ResponseCode, UpdateMessage},
    rr::{Name, Record, RecordType, TSigner},
};
use jiff::Timestamp;

use super::{Site, key, update::ADDRESS_KINDS};
use crate::endpoint::{
    Error,
    name_server::{NameServer, absolute, plain, question},
};

pub(super) struct Session<'a> {
    server: NameServer<'a>,
    signer: TSigner,
    pub(super) zone: Name,
}

impl<'a> Session<'a> {
    pub(super) async fn open(site: &'a Site) -> Result<Self, Error> {
        let (zone, signer) = (absolute(site.zone.trim())?, key::signer(site)?);
        Ok(Self { server: NameServer::connect(site.server.trim()).await?, signer, zone })
    }

    /// The records that the server gives for `name`. They may be a wildcard's, which looks the same.
    pub(super) async fn ask(&mut self, name: &Name, kind: RecordType) -> Result<Vec<Record>, Error> {
        let mut answer = self.exchange(question(name, kind), &[ResponseCode::NXDomain]).await?;
        // After a CNAME, the SOA is that of its target's zone.
        let soa = answer
            .authorities
            .iter()
            .find(|record| record.record_type() == RecordType::SOA && answer.answers.is_empty());
        let elsewhere = match soa {
            Some(soa) if soa.name != self.zone => format!("zone {}", plain(&soa.name)),
            _ if !answer.authoritative => "a zone that it does not serve".into(),
            _ => {
                answer.answers.retain(|record| record.name == *name);
                return Ok(answer.answers);
            }
        };
        Err(Error::Invalid(format!(
            "DNS server {} has {} in {elsewhere}, not in zone {}; set rfc2136.zone to the zone that holds the \
             name, and rfc2136.server to its primary",
            self.server.address,
            plain(name),
            plain(&self.zone)
        )))
    }

    /// The A, AAAA and CNAME records that the server gives for `name`.
    pub(super) async fn addresses(&mut self, name: &Name) -> Result<Vec<Record>, Error> {
        let mut found = Vec::new();
        for kind in ADDRESS_KINDS {
            found.extend(self.ask(name, kind).await?.into_iter().filter(|record| record.record_type() == kind));
            if kind == RecordType::CNAME && !found.is_empty() {
                break;
            }
        }
        Ok(found)
    }

    /// Whether the zone meets `prerequisites`. Unlike a question, this is blind to wildcards.
    pub(super) async fn meets(&mut self, prerequisites: &[Record]) -> Result<bool, Error> {
        self.update(prerequisites, Vec::new()).await
    }

    /// Makes all of the changes or none. False means none, because a prerequisite is not met.
    pub(super) async fn update(&mut self, prerequisites: &[Record], changes: Vec<Record>) -> Result<bool, Error> {
        use ResponseCode::{NXDomain, NXRRSet, NoError, YXDomain, YXRRSet};
        let mut request = question(&self.zone, RecordType::SOA);
        request.metadata.op_code = OpCode::Update;
        request.add_pre_requisites(prerequisites.to_vec());
        request.add_updates(changes);
        Ok(self.exchange(request, &[YXDomain, YXRRSet, NXDomain, NXRRSet]).await?.response_code == NoError)
    }

    async fn exchange(&mut self, mut request: Message, expected: &[ResponseCode]) -> Result<Message, Error> {
        let address = self.server.address;
        let now = Timestamp::now().as_second().unsigned_abs();
        let verifier = (request.finalize(&self.signer, now))
            .map_err(|error| Error::Invalid(format!("cannot sign a request to DNS server {address}: {error}")))?;
        let (answer, bytes) = self.server.exchange(&request).await?;

        // A server cannot sign all of its refusals, and nothing is done on the strength of one.
        if let Some(error) = answer.signature().and_then(|tsig| key::rejection(address, &tsig.data, now)) {
            return Err(error);
        }
        if answer.response_code != ResponseCode::NoError && !expected.contains(&answer.response_code) {
            return Err(refusal(address, &plain(&self.zone), request.op_code, answer.response_code));
        }
        if verifier.is_none_or(|mut verifier| verifier.verify(&bytes).is_err()) {
            return Err(Error::Denied(format!(
                "the answer of DNS server {address} has no valid TSIG signature; check that the server has the \
                 key, and that nothing in between answers for it"
            )));
        }
        Ok(answer)
    }
}

fn refusal(server: &str, zone: &str, request: OpCode, code: ResponseCode) -> Error {
    match (request, code) {
        (OpCode::Update, ResponseCode::Refused) => Error::Denied(format!(
            "DNS server {server} refused to update zone {zone}; its policy must let the TSIG key change A, AAAA, \
             CNAME and TXT records at and under the DNS name, and it must be the zone's primary"
        )),
        (_, ResponseCode::Refused) => Error::Denied(format!(
            "DNS server {server} refused a query in zone {zone}; it must serve that zone and let the manager query it"
        )),
        // BIND as a secondary says NOTIMP.
        (_, ResponseCode::NotAuth | ResponseCode::NotImp | ResponseCode::NotZone) => Error::Invalid(format!(
            "DNS server {server} is not the primary for zone {zone}; correct rfc2136.server or rfc2136.zone"
        )),
        _ => Error::Unavailable(format!("DNS server {server} answered \"{code}\" for zone {zone}; see its log")),
    }
}
