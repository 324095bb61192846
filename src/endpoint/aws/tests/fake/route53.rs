use roxmltree::{Document, Node};

use super::elb::Params;
use super::{Answer, require, xml};

pub const ZONE_ID: &str = "ZFAKE";
const ZONE_NAME: &str = "example.internal.";

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub kind: String,
    /// For an alias, its target.
    pub value: String,
    /// An alias has none.
    pub ttl: Option<String>,
}

impl Record {
    pub fn plain(name: &str, kind: &str, value: &str) -> Self {
        Self { name: absolute(name), kind: kind.to_owned(), value: value.to_owned(), ttl: Some("60".to_owned()) }
    }

    fn parse(change: Node) -> Result<Self, (&'static str, String)> {
        let (alias, ttl) = (text(change, "DNSName"), text(change, "TTL"));
        require(alias.is_some() != ttl.is_some(), "InvalidInput", "give an alias or a TTL")?;
        let zone_fits = alias.is_none() || text(change, "HostedZoneId").as_deref() == Some("ZNLB");
        require(zone_fits, "InvalidChangeBatch", "the alias target is in another zone")?;
        let value = alias.map(|target| absolute(&target)).or(text(change, "Value")).unwrap();
        require(value.len() <= 257, "InvalidChangeBatch", "string too long")?;
        let name = absolute(&text(change, "Name").unwrap());
        Ok(Self { name, kind: text(change, "Type").unwrap(), value, ttl })
    }

    fn render(&self) -> String {
        let data = match &self.ttl {
            Some(ttl) => xml("TTL", ttl) + &xml("ResourceRecords", xml("ResourceRecord", xml("Value", &self.value))),
            None => {
                let fixed = xml("HostedZoneId", "ZNLB") + &xml("EvaluateTargetHealth", false);
                xml("AliasTarget", fixed + &xml("DNSName", &self.value))
            }
        };
        xml("ResourceRecordSet", xml("Name", &self.name) + &xml("Type", &self.kind) + &data)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Zone {
    pub records: Vec<Record>,
    pub pending: bool,
    pub deleted: bool,
}

pub fn action(path: &str, body: &str) -> Option<&'static str> {
    let parts: Vec<_> = path.trim_end_matches('/').split('/').skip(2).collect();
    match parts[..] {
        ["change", _] => Some("GetChange"),
        ["hostedzone", _] => Some("GetHostedZone"),
        ["hostedzone", _, "rrset"] if body.is_empty() => Some("ListResourceRecordSets"),
        ["hostedzone", _, "rrset"] => Some("ChangeResourceRecordSets"),
        _ => None,
    }
}

impl Zone {
    pub(super) fn handle(&mut self, action: &str, path: &str, p: &Params, body: &str) -> Answer {
        let exists = action == "GetChange" || (!self.deleted && path.contains(ZONE_ID));
        require(exists, "NoSuchHostedZone", "No hosted zone found")?;
        match action {
            "GetHostedZone" => {
                return Ok(xml("HostedZone", xml("Id", ZONE_ID) + &xml("Name", ZONE_NAME)));
            }
            "ListResourceRecordSets" => return Ok(self.list(p)),
            "ChangeResourceRecordSets" => self.change(body)?,
            _ => {}
        }
        let status = if self.pending { "PENDING" } else { "INSYNC" };
        Ok(xml("ChangeInfo", xml("Id", "/change/C1") + &xml("Status", status)))
    }

    /// Pages hold two records.
    fn list(&self, p: &Params) -> String {
        let start = order(&absolute(p.get("name")), p.get("type"));
        let mut rest = self.records.clone();
        rest.retain(|record| order(&record.name, &record.kind) >= start);
        rest.sort_by_key(|record| order(&record.name, &record.kind));
        let next = rest.get(2).map(|next| xml("NextRecordName", &next.name) + &xml("NextRecordType", &next.kind));
        let sets: String = rest.iter().take(2).map(Record::render).collect();
        xml("ResourceRecordSets", sets) + &xml("IsTruncated", next.is_some()) + &next.unwrap_or_default()
    }

    fn change(&mut self, body: &str) -> Result<(), (&'static str, String)> {
        let check = |holds: bool, message: &str| require(holds, "InvalidChangeBatch", message);
        let document = Document::parse(body).unwrap();
        let mut records = self.records.clone();
        for change in document.descendants().filter(|node| node.tag_name().name() == "Change") {
            let (action, new) = (text(change, "Action").unwrap(), Record::parse(change)?);
            check(format!(".{}", new.name).ends_with(&format!(".{ZONE_NAME}")), "not in the zone")?;
            let at = records.iter().position(|old| old.name == new.name && old.kind == new.kind);
            let old = at.map(|at| records.remove(at));
            if action == "DELETE" {
                check(old == Some(new), "the values do not match")?;
                continue;
            }
            check(action == "UPSERT" || old.is_none(), "it already exists")?;
            let clash = |old: &Record| old.name == new.name && (old.kind == "CNAME" || new.kind == "CNAME");
            check(!records.iter().any(clash), "a CNAME must be alone")?;
            records.push(new);
        }
        self.records = records;
        self.pending = true;
        Ok(())
    }
}

fn text(node: Node, tag: &str) -> Option<String> {
    let found = node.descendants().find(|child| child.tag_name().name() == tag)?;
    found.text().map(str::to_owned)
}

fn absolute(name: &str) -> String {
    format!("{}.", name.trim_end_matches('.').to_ascii_lowercase())
}

fn order(name: &str, kind: &str) -> (Vec<String>, String) {
    (name.rsplit('.').map(str::to_owned).collect(), kind.to_owned())
}
