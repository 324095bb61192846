//! Records on a DNS server that takes RFC 2136 updates signed with TSIG.
//!
//! Each update requires the ownership record exactly as it was read, or, where there was none, the
//! names exactly as they were read. The server therefore refuses all of it if they have changed
//! hands in between.

mod key;
mod session;
#[cfg(test)]
mod tests;
mod update;

use async_trait::async_trait;
use hickory_proto::rr::{Name, RData, Record, RecordType, rdata::TXT};
use tracing::info;

use self::{
    session::Session,
    update::{ADDRESS_KINDS, Addresses, Holding, absent, data_of, exactly, has, same_data},
};
use super::{
    Destination, Dns, Error, Names, Records,
    name_server::{absolute, plain},
    ownership::{Found, RECORD_TTL, instance_in},
};
use crate::domain::Redacted;

/// Text as the spec and the TSIG Secret have it.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub server: String,
    pub zone: String,
    pub key_name: String,
    pub algorithm: Option<String>,
    pub secret: Redacted,
}

pub(super) struct Server<'a> {
    names: &'a Names,
    site: &'a Site,
}

impl<'a> Server<'a> {
    pub(super) fn new(names: &'a Names, site: &'a Site) -> Self {
        Self { names, site }
    }

    fn is_in_zone(&self) -> Result<bool, Error> {
        Ok(absolute(self.site.zone.trim())?.zone_of(&absolute(&self.names.base)?))
    }

    async fn open(&self) -> Result<Session<'a>, Error> {
        if !self.is_in_zone()? {
            return Err(Error::Invalid(format!(
                "DNS name {} is outside zone {}; set rfc2136.zone to the zone that holds it",
                self.names.base, self.site.zone
            )));
        }
        Session::open(self.site).await
    }

    fn describe(&self, name: &str) -> String {
        format!("DNS name {name} on server {}", self.site.server)
    }

    fn changed(&self) -> Error {
        Error::Unavailable(format!("{} changed while it was read; trying again", self.describe(&self.names.base)))
    }

    /// Free names are ours too. Without an ownership record, so are those that lead only to `ours`.
    async fn find(&self, session: &mut Session<'_>, ours: &[&Destination]) -> Result<Found<Holding>, Error> {
        let marker = absolute(&self.names.ownership_name())?;
        let marks = session.ask(&marker, RecordType::TXT).await?;
        let text = match &marks[..] {
            [Record { data: RData::TXT(text), .. }] => text.to_string(),
            _ => String::new(),
        };
        let instance = instance_in(&text);
        let mut addresses = Addresses::new();

        if instance == Some(&self.names.owner.instance) {
            for name in &self.names.all {
                let name = absolute(name)?;
                addresses.insert(name.clone(), session.addresses(&name).await?);
            }
            return Ok(Found::Ours(Holding { prerequisites: exactly(&marker, &[], &marks), marked: true, addresses }));
        }

        // Any answer may be a wildcard's, so only prerequisites show what exists.
        let mut prerequisites = exactly(&marker, &[RecordType::TXT, RecordType::CNAME], &[]);
        if !session.meets(&prerequisites).await? {
            if marks.is_empty() {
                return Err(self.changed());
            }
            return Ok(Found::foreign(&self.describe(&self.names.base), instance));
        }
        let ours = ours.iter().copied().map(data_of).collect::<Result<Vec<_>, _>>()?.concat();
        for text in &self.names.all {
            let name = absolute(text)?;
            // A zone's apex always has records.
            let kinds: &[_] = if name == session.zone { &ADDRESS_KINDS } else { &[RecordType::ANY] };
            let free = exactly(&name, kinds, &[]);
            if session.meets(&free).await? {
                prerequisites.extend(free);
                continue;
            }
            let held = session.addresses(&name).await?;
            if held.is_empty() || !held.iter().all(|record| ours.contains(&record.data)) {
                return Ok(Found::foreign(&self.describe(text), None));
            }
            prerequisites.extend(exactly(&name, &ADDRESS_KINDS, &held));
            addresses.insert(name, held);
        }
        Ok(Found::Ours(Holding { prerequisites, marked: false, addresses }))
    }

    fn wanted(&self, records: &Records) -> Result<Addresses, Error> {
        let mut wanted = Addresses::new();
        for (name, destination) in records {
            let name = absolute(name)?;
            let record = |data| Record::from_rdata(name.clone(), self.names.ttl, data);
            wanted.insert(name.clone(), data_of(destination)?.into_iter().map(record).collect());
        }
        Ok(wanted)
    }

    fn ownership_record(&self) -> Result<Record, Error> {
        let text = TXT::try_from(self.names.ownership_text())
            .map_err(|error| Error::Invalid(format!("cannot make the ownership record: {error}")))?;
        Ok(Record::from_rdata(absolute(&self.names.ownership_name())?, RECORD_TTL, RData::TXT(text)))
    }

    /// A server drops a CNAME beside other records in silence, yet deletes what it was to replace.
    async fn check_room_for_cname(&self, session: &mut Session<'_>, name: &Name) -> Result<(), Error> {
        if session.meets(&[absent(name, RecordType::ANY)]).await? {
            return Ok(());
        }
        let may_stay = |kind| ADDRESS_KINDS.contains(&kind) || matches!(kind, RecordType::RRSIG | RecordType::NSEC);
        match session.ask(name, RecordType::ANY).await?.iter().map(Record::record_type).find(|kind| !may_stay(*kind)) {
            None => Ok(()),
            Some(kind) => Err(Error::Invalid(format!(
                "{} must become a CNAME, because the balancer has only a host name, and cannot while it has a \
                 record of type {kind}; delete that record or use another DNS name",
                self.describe(&plain(name))
            ))),
        }
    }
}

#[async_trait]
impl Dns for Server<'_> {
    async fn inspect(&self, balancer: Option<&Destination>) -> Result<(), Error> {
        let mut session = self.open().await?;
        // Only an update, even an empty one, shows whether the server takes them.
        session.meets(&[]).await?;
        self.find(&mut session, balancer.as_slice()).await?.free_or_ours().map(drop)
    }

    async fn ensure(&self, records: &Records) -> Result<Option<String>, Error> {
        let wanted = self.wanted(records)?;
        let mut session = self.open().await?;
        let ours: Vec<_> = records.values().collect();
        let Some(holding) = self.find(&mut session, &ours).await?.free_or_ours()? else { return Ok(None) };
        let changes = holding.changes(&wanted, self.ownership_record()?);
        if changes.is_empty() {
            return Ok(None);
        }
        for (name, records) in &wanted {
            if has(records, RecordType::CNAME) && !has(holding.at(name), RecordType::CNAME) {
                self.check_room_for_cname(&mut session, name).await?;
            }
        }
        if !session.update(&holding.prerequisites, changes).await? {
            return Err(self.changed());
        }
        info!(name = %self.names.base, to = ?records, "wrote the DNS records");

        // A server that signs its zone, or passes updates on, answers with them a little later.
        for (name, records) in &wanted {
            if !same_data(&session.addresses(name).await?, records) {
                return Ok(Some(format!("{} is updated, but not yet served", self.describe(&plain(name)))));
            }
        }
        Ok(None)
    }

    async fn remove(&self, balancer: Option<&Destination>) -> Result<bool, Error> {
        if !self.is_in_zone()? {
            // It can never have been written there.
            return Ok(true);
        }
        let mut session = self.open().await?;
        let Some(holding) = self.find(&mut session, balancer.as_slice()).await?.ours() else { return Ok(true) };
        let deletions = holding.deletions(holding.addresses.keys(), &absolute(&self.names.ownership_name())?);
        if deletions.is_empty() {
            return Ok(true);
        }
        let deleted = session.update(&holding.prerequisites, deletions).await?;
        if deleted {
            info!(name = %self.names.base, "deleted the DNS records");
        }
        Ok(deleted)
    }
}
