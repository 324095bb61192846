//! The prerequisites and changes that make up an update (RFC 2136, sections 2.4 and 2.5).

use std::collections::BTreeMap;

use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType, rdata::CNAME};

use crate::endpoint::{Destination, Error, name_server::absolute};

/// No other type is ever changed at a name. CNAME is first, because it rules out the rest.
pub(super) const ADDRESS_KINDS: [RecordType; 3] = [RecordType::CNAME, RecordType::A, RecordType::AAAA];

/// Records of [`ADDRESS_KINDS`], by name.
pub(super) type Addresses = BTreeMap<Name, Vec<Record>>;

/// Names that are free or ours, as they were read.
pub(super) struct Holding {
    /// They hold for as long as the names have not changed hands.
    pub(super) prerequisites: Vec<Record>,
    /// Whether our ownership record exists.
    pub(super) marked: bool,
    pub(super) addresses: Addresses,
}

impl Holding {
    /// The changes that lead to `wanted` and renew the ownership record, or none if all is in place.
    pub(super) fn changes(&self, wanted: &Addresses, ownership: Record) -> Vec<Record> {
        let is_in_place = |(name, wanted): (&Name, &Vec<Record>)| {
            let held = self.at(name);
            same_data(held, wanted) && held.iter().zip(wanted).all(|(held, wanted)| held.ttl == wanted.ttl)
        };
        if self.marked && wanted.iter().all(is_in_place) {
            return Vec::new();
        }
        // Even a name that looks right is written: its answer may be that of a wildcard which changes now.
        let mut changes = self.deletions(wanted.keys(), &ownership.name);
        changes.extend(wanted.values().flatten().cloned().chain([ownership]));
        changes
    }

    /// Only types that exist are deleted, because the key may be allowed no others.
    pub(super) fn deletions<'a>(&self, names: impl Iterator<Item = &'a Name>, ownership: &Name) -> Vec<Record> {
        let sets = names.flat_map(|name| ADDRESS_KINDS.map(|kind| (name, kind)));
        let held = sets.filter(|(name, kind)| has(self.at(name), *kind));
        let ownership = self.marked.then_some((ownership, RecordType::TXT));
        held.chain(ownership).map(|(name, kind)| without_data(name, kind, DNSClass::ANY)).collect()
    }

    pub(super) fn at(&self, name: &Name) -> &[Record] {
        self.addresses.get(name).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn has(records: &[Record], kind: RecordType) -> bool {
    records.iter().any(|record| record.record_type() == kind)
}

pub(super) fn same_data(a: &[Record], b: &[Record]) -> bool {
    a.len() == b.len() && a.iter().all(|a| b.iter().any(|b| a.data == b.data))
}

pub(super) fn data_of(destination: &Destination) -> Result<Vec<RData>, Error> {
    Ok(match destination {
        Destination::Addresses(addresses) => addresses.iter().copied().map(RData::from).collect(),
        Destination::Host { name, .. } => vec![RData::CNAME(CNAME(absolute(name)?))],
    })
}

/// The prerequisite that `name` has no record of this type. `ANY` stands for every type.
pub(super) fn absent(name: &Name, kind: RecordType) -> Record {
    without_data(name, kind, DNSClass::NONE)
}

/// The prerequisites that, of these `kinds`, `name` has `records` and no more.
pub(super) fn exactly(name: &Name, kinds: &[RecordType], records: &[Record]) -> Vec<Record> {
    let missing = kinds.iter().filter(|kind| !has(records, **kind)).map(|kind| absent(name, *kind));
    missing.chain(records.iter().map(|record| Record::from_rdata(name.clone(), 0, record.data.clone()))).collect()
}

fn without_data(name: &Name, kind: RecordType, class: DNSClass) -> Record {
    let mut record = Record::update0(name.clone(), 0, kind);
    record.dns_class = class;
    record
}
