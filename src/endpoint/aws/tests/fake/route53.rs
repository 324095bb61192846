use std::net::{Ipv4Addr, Ipv6Addr};

use roxmltree::{Document, Node};

use super::elb::Params;
use super::{Answer, require, xml};

pub const ZONE_ID: &str = "ZFAKE";
const ZONE_NAME: &str = "example.internal.";

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub kind: String,
    /// For an alias, its target. Several values have spaces between them.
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
        let values = change.descendants().filter(|node| node.tag_name().name() == "Value");
        let values: Vec<_> = values.filter_map(|node| node.text()).collect();
        let kind = text(change, "Type").unwrap();
        let fits = |value: &&str| match kind.as_str() {
            "A" => value.parse::<Ipv4Addr>().is_ok(),
            "AAAA" => value.parse::<Ipv6Addr>().is_ok(),
            _ => values.len() == 1,
        };
        require(values.iter().all(fits) && values.is_empty() == alias.is_some(), "InvalidChangeBatch", "bad values")?;
        let value = alias.map_or(values.join(" "), |target| absolute(&target));
        require(value.len() <= 257, "InvalidChangeBatch", "string too long")?;
        let name = absolute(&text(change, "Name").unwrap());
        Ok(Self { name, kind, value, ttl })
    }

    fn render(&self) -> String {
        let data = match &self.ttl {
            Some(ttl) => {
                let values: String =
                    self.value.split(' ').map(|one| xml("ResourceRecord", xml("Value", one))).collect();
                xml("TTL", ttl) + &xml("ResourceRecords", values)
            }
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
    /// Pages hold as many records as are asked for, instead of two.
    pub full_pages: bool,
    /// Wildcards sort as `*`, instead of as its escape.
    pub stars_first: bool,
    /// The only key of the zone's account, if the others are of another account.
    pub owner: Option<&'static str>,
    /// The zone is private if it has any.
    pub vpcs: Vec<String>,
    pub authorized: Vec<String>,
}

pub fn action(path: &str, body: &str) -> Option<&'static str> {
    let parts: Vec<_> = path.trim_end_matches('/').split('/').skip(2).collect();
    match parts[..] {
        ["change", _] => Some("GetChange"),
        ["hostedzone", _] => Some("GetHostedZone"),
        ["hostedzone", _, "rrset"] if body.is_empty() => Some("ListResourceRecordSets"),
        ["hostedzone", _, "rrset"] => Some("ChangeResourceRecordSets"),
        ["hostedzone", _, "associatevpc"] => Some("AssociateVPCWithHostedZone"),
        ["hostedzone", _, "authorizevpcassociation"] => Some("CreateVPCAssociationAuthorization"),
        ["hostedzone", _, "deauthorizevpcassociation"] => Some("DeleteVPCAssociationAuthorization"),
        _ => None,
    }
}

impl Zone {
    pub(super) fn handle(&mut self, action: &str, key: &str, path: &str, p: &Params, body: &str) -> Answer {
        let exists = action == "GetChange" || (!self.deleted && path.contains(ZONE_ID));
        require(exists, "NoSuchHostedZone", "No hosted zone found")?;
        let is_owner = self.owner.is_none_or(|owner| owner == key);
        require(is_owner || action == "AssociateVPCWithHostedZone", "AccessDenied", "another account's zone")?;
        match action {
            "GetHostedZone" => {
                let config = xml("Config", xml("PrivateZone", !self.vpcs.is_empty()));
                let vpcs: String = self.vpcs.iter().map(|id| xml("VPC", xml("VPCId", id))).collect();
                return Ok(
                    xml("HostedZone", xml("Id", ZONE_ID) + &xml("Name", ZONE_NAME) + &config) + &xml("VPCs", vpcs)
                );
            }
            _ if action.contains("VPC") => self.associate(action, is_owner, body)?,
            "ListResourceRecordSets" => return Ok(self.list(p)),
            "ChangeResourceRecordSets" => self.change(body)?,
            _ => {}
        }
        let status = if self.pending { "PENDING" } else { "INSYNC" };
        Ok(xml("ChangeInfo", xml("Id", "/change/C1") + &xml("Status", status)))
    }

    fn list(&self, p: &Params) -> String {
        let size = if self.full_pages { p.get("maxitems").parse().unwrap() } else { 2 };
        let order = |name: &str, kind: &str| {
            let name = if self.stars_first { name.replace(r"\052", "*") } else { name.to_owned() };
            (name.rsplit('.').flat_map(|label| [label, "."]).collect::<String>(), kind.to_owned())
        };
        let start = order(&absolute(p.get("name")), p.get("type"));
        let mut rest = self.records.clone();
        rest.retain(|record| order(&record.name, &record.kind) >= start);
        rest.sort_by_key(|record| order(&record.name, &record.kind));
        let next = rest.get(size).map(|next| xml("NextRecordName", &next.name) + &xml("NextRecordType", &next.kind));
        let sets: String = rest.iter().take(size).map(Record::render).collect();
        xml("ResourceRecordSets", sets) + &xml("IsTruncated", next.is_some()) + &next.unwrap_or_default()
    }

    /// The VPC is never in the account of `owner`.
    fn associate(&mut self, action: &str, is_owner: bool, body: &str) -> Result<(), (&'static str, String)> {
        let document = Document::parse(body).unwrap();
        let vpc = text(document.root(), "VPCId").unwrap();
        require(text(document.root(), "VPCRegion").unwrap() == "eu-west-1", "InvalidVPCId", &vpc)?;
        require(!self.vpcs.is_empty(), "PublicZoneVPCAssociation", "the zone is public")?;
        match action {
            "CreateVPCAssociationAuthorization" => self.authorized.push(vpc),
            "DeleteVPCAssociationAuthorization" => self.authorized.retain(|other| *other != vpc),
            _ => {
                let allowed = self.owner.is_none() || (!is_owner && self.authorized.contains(&vpc));
                require(allowed, "NotAuthorizedException", "not authorized")?;
                require(!self.vpcs.contains(&vpc), "ConflictingDomainExists", "already associated")?;
                self.vpcs.push(vpc);
            }
        }
        Ok(())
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
    format!("{}.", name.trim_end_matches('.').to_ascii_lowercase().replace('*', r"\052"))
}
