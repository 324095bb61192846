//! The lab's zone, as a client resolves it and as its owner sees it and meddles with it.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
};

use anyhow::{Context, Result, bail, ensure};
use capi_etcd::domain::ports;
use serde_json::{Value, json};

use super::{Etcd, Json, Store, account::Account, after_deletion, aws, lab, objects};

/// On the machines' link, and given to none of them.
const UNUSED_ADDRESS: &str = "10.77.0.99";
/// What the lab serves every record of Route 53 with.
const FOREIGN_TTL: u32 = 1;

pub fn resolve(name: &str) -> Result<BTreeSet<IpAddr>> {
    let found = (name, ports::CLIENT).to_socket_addrs().with_context(|| format!("resolving {name}"))?;
    Ok(found.map(|address| address.ip()).collect())
}

fn server() -> Result<SocketAddr> {
    Ok(lab::setting("LAB_DNS_SERVER")?.parse()?)
}

fn key_file() -> Result<String> {
    Ok(lab::folder()?.join("dns/key.conf").display().to_string())
}

/// Makes one update from lines of `nsupdate`.
fn update(lines: &[String]) -> Result<()> {
    let (server, zone) = (server()?, lab::setting("LAB_DNS_ZONE")?);
    let script = format!("server {} {}\nzone {zone}\n{}\nsend\n", server.ip(), server.port(), lines.join("\n"));
    lab::host_with_input(&["nsupdate", "-v", "-k", &key_file()?], &script).map(drop)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub name: String,
    pub ttl: u32,
    pub kind: String,
    /// As in a zone file.
    pub value: String,
}

impl Record {
    pub fn foreign_address(name: &str) -> Self {
        Self { name: name.into(), ttl: FOREIGN_TTL, kind: "A".into(), value: UNUSED_ADDRESS.into() }
    }

    pub fn foreign_text(name: &str, text: &str) -> Self {
        Self { name: name.into(), ttl: FOREIGN_TTL, kind: "TXT".into(), value: format!("\"{text}\"") }
    }

    fn parse(line: &str) -> Result<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [name, ttl, _class, kind, value @ ..] = fields.as_slice() else { bail!("not a record: {line}") };
        let name = name.trim_end_matches('.').to_owned();
        Ok(Self { name, ttl: ttl.parse()?, kind: (*kind).to_owned(), value: value.join(" ") })
    }

    /// Puts it on the DNS server, in place of any of its name and kind.
    pub fn write(&self) -> Result<()> {
        let Self { name, ttl, kind, value } = self;
        update(&[self.deletion(), format!("update add {name} {ttl} {kind} {value}")])
    }

    pub fn delete(&self) -> Result<()> {
        update(&[self.deletion()])
    }

    fn deletion(&self) -> String {
        format!("update delete {} {}", self.name, self.kind)
    }

    /// Keeps it in Route 53 until the scenario ends.
    pub fn write_to_route53(&self) -> Result<()> {
        self.change_in_route53("CREATE")?;
        let record = self.clone();
        after_deletion(move || record.change_in_route53("DELETE"));
        Ok(())
    }

    fn change_in_route53(&self, action: &str) -> Result<()> {
        let Self { name, ttl, kind, value } = self;
        let set = json!({"Name": name, "Type": kind, "TTL": ttl, "ResourceRecords": [{"Value": value}]});
        let batch = json!({"Changes": [{"Action": action, "ResourceRecordSet": set}]});
        let request = json!({"HostedZoneId": lab::setting("LAB_HOSTED_ZONE_ID")?, "ChangeBatch": batch});
        Account::of_the_lab()?.call("route53", "ChangeResourceRecordSets", request).map(drop)
    }
}

/// A store's `spec.endpoint.dns.name`, and all that is under it.
#[derive(Clone)]
pub struct Domain {
    store: Store,
    pub name: String,
}

impl Domain {
    pub fn of(store: Store) -> Result<Self> {
        Ok(Self { store, name: aws::Site::of(store)?.dns_name })
    }

    /// For a store whose records are not in Route 53. A failed scenario would leave them in the way of the next.
    pub fn swept_at_exit(self) -> Self {
        let domain = self.clone();
        after_deletion(move || domain.records()?.iter().try_for_each(Record::delete));
        self
    }

    pub fn under(&self, label: &str) -> String {
        format!("{label}.{}", self.name)
    }

    /// The names that are published without a balancer.
    pub fn member_names(&self) -> [String; 3] {
        ["a", "b", "c"].map(|label| self.under(label))
    }

    pub fn member_urls(&self) -> [String; 3] {
        self.member_names().map(|name| format!("https://{name}:{}", ports::CLIENT))
    }

    pub fn tsig_secret(&self) -> String {
        format!("{}-tsig", self.store.name)
    }

    /// Writes the Secret that [`Self::rfc2136`] names, with the lab's key.
    pub fn give_key(&self) -> Result<()> {
        self.give_key_text(&lab::setting("LAB_TSIG_SECRET")?)
    }

    pub fn give_key_text(&self, base64: &str) -> Result<()> {
        objects::write_secret(&self.tsig_secret(), json!({"name": lab::setting("LAB_TSIG_NAME")?, "secret": base64}))
    }

    /// The part of a spec that moves a flavor's records to the DNS server.
    pub fn rfc2136(&self) -> Result<Value> {
        let (server, zone) = (lab::setting("LAB_DNS_SERVER")?, lab::setting("LAB_DNS_ZONE")?);
        let rfc2136 = json!({"server": server, "zone": zone, "tsigSecretName": self.tsig_secret()});
        Ok(json!({"endpoint": {"dns": {"route53": null, "rfc2136": rfc2136}}}))
    }

    /// What the DNS server holds. Of Route 53 that is only the addresses.
    pub fn records(&self) -> Result<BTreeSet<Record>> {
        let (server, zone) = (server()?, lab::setting("LAB_DNS_ZONE")?);
        let (host, port) = (format!("@{}", server.ip()), server.port().to_string());
        let printed = lab::host(&["dig", "-k", &key_file()?, &host, "-p", &port, &zone, "AXFR", "+noall", "+answer"])?;
        let lines = printed.lines().filter(|line| !line.is_empty() && !line.starts_with(';'));
        let mut records = lines.map(Record::parse).collect::<Result<BTreeSet<_>>>()?;
        // dig succeeds even when the transfer fails.
        ensure!(records.iter().any(|record| record.kind == "SOA"), "the zone was not transferred: {printed}");
        records.retain(|record| record.name.ends_with(&self.name));
        Ok(records)
    }

    pub fn holds(&self, wanted: &BTreeSet<Record>) -> Result<()> {
        let records = self.records()?;
        ensure!(records == *wanted, "the records are {records:#?}, not {wanted:#?}");
        Ok(())
    }

    pub fn ownership_record(&self) -> Result<Record> {
        let name = self.under("_capi-etcd-owner");
        let found = self.records()?.into_iter().find(|record| record.name == name && record.kind == "TXT");
        found.with_context(|| format!("there is no TXT record {name}"))
    }

    /// Checks that each name has all the addresses of one of these machines, and that the names are
    /// on as many machines as they can be.
    pub fn leads_to(&self, machines: &[String]) -> Result<()> {
        let members = machines.iter().map(|machine| Store::addresses(machine)).collect::<Result<Vec<_>>>()?;
        let names = self.member_names();
        let mut used = BTreeSet::new();
        for name in &names {
            let addresses = resolve(name)?;
            ensure!(members.contains(&addresses), "{name} has {addresses:?}, not one of {members:?}");
            used.insert(addresses);
        }
        ensure!(used.len() == members.len().min(names.len()), "the names use only {used:?} of {members:?}");
        Ok(())
    }

    /// Checks that the three names are what is published, and that each by itself takes a write.
    pub fn every_name_serves(&self) -> Result<()> {
        let (urls, status) = (self.member_urls(), self.store.status()?);
        ensure!(status["endpoints"].items() == urls, "the endpoints are {}", status["endpoints"]);
        for url in &urls {
            let written = Etcd::through(self.store, url)?.put("through", url.as_str());
            written.with_context(|| format!("writing through {url}"))?;
        }
        Ok(())
    }
}
