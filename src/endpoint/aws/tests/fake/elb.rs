use std::collections::BTreeMap;

use super::{Answer, require, xml};

type Map = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Params(Map);

impl Params {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    fn list(&self, name: &str, field: &str) -> Vec<String> {
        let items = (1..).map_while(|n| self.0.get(&format!("{name}.member.{n}{field}")));
        items.cloned().collect()
    }

    fn pairs(&self, name: &str) -> Map {
        self.list(name, ".Key").into_iter().zip(self.list(name, ".Value")).collect()
    }

    /// The settings that AWS echoes when it describes the resource.
    fn fields(&self) -> Map {
        let mut fields = self.0.clone();
        fields.retain(|key, _| !key.contains('.') && !["Action", "Version"].contains(&key.as_str()));
        let nested = [("Matcher.HttpCode", "Status"), ("DefaultActions.member.1.TargetGroupArn", "Forward")];
        for (from, to) in nested {
            fields.extend(self.0.get(from).map(|value| (to.to_owned(), value.clone())));
        }
        fields
    }
}

/// A balancer, target group or listener.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    pub arn: String,
    pub fields: Map,
    pub tags: Map,
    pub attributes: Map,
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    /// Health by address and port.
    pub targets: BTreeMap<(String, String), &'static str>,
    pub state: &'static str,
}

impl Resource {
    pub fn get(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    pub fn set(&mut self, field: &str, value: &str) {
        self.fields.insert(field.to_owned(), value.to_owned());
    }

    pub fn dns_name(&self) -> String {
        format!("NLB-{}.elb.example", self.arn.rsplit('/').next().unwrap())
    }

    /// Renders the fields of all three kinds; the SDK skips those that it does not expect.
    fn render(&self, arn_tag: &str) -> String {
        let forward = xml("TargetGroupArn", self.get("Forward"));
        let weighted = xml("ForwardConfig", members("TargetGroups", [&forward]));
        let mut parts = vec![
            xml(arn_tag, &self.arn),
            xml("DNSName", self.dns_name()),
            xml("CanonicalHostedZoneId", "ZNLB"),
            xml("State", xml("Code", self.state)),
            xml("Matcher", xml("HttpCode", self.get("Status"))),
            members("SecurityGroups", &self.security_groups),
            members("AvailabilityZones", self.subnets.iter().map(|id| xml("SubnetId", id))),
            members("DefaultActions", [xml("Type", "forward") + &forward + &weighted]),
        ];
        parts.extend(self.fields.iter().map(|(key, value)| xml(key, value)));
        parts.concat()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Elb {
    pub balancers: Vec<Resource>,
    pub groups: Vec<Resource>,
    pub listeners: Vec<Resource>,
    serial: u32,
}

impl Elb {
    /// A deleted balancer's listeners hold on to their groups until now.
    pub fn settle(&mut self) {
        let balancers = &mut self.balancers;
        self.listeners.retain(|l| balancers.iter().any(|b| b.arn == l.get("LoadBalancerArn")));
        balancers.iter_mut().for_each(|balancer| balancer.state = "active");
        for group in &mut self.groups {
            group.targets.retain(|_, state| *state != "draining");
            group.targets.values_mut().for_each(|state| *state = "healthy");
        }
    }

    pub(super) fn handle(&mut self, action: &str, p: &Params) -> Answer {
        match action {
            "CreateLoadBalancer" | "CreateTargetGroup" | "CreateListener" => {
                return self.create(action, p);
            }
            "DescribeLoadBalancers" => {
                return by_name(&self.balancers, "LoadBalancer", "LoadBalancerNotFound", p);
            }
            "DescribeTargetGroups" => {
                return by_name(&self.groups, "TargetGroup", "TargetGroupNotFound", p);
            }
            "DescribeListeners" => {
                let arn = &self.subject(p)?.arn.clone();
                let all = self.listeners.iter().filter(|l| l.get("LoadBalancerArn") == arn);
                return Ok(page(&all.collect::<Vec<_>>(), "Listener", p));
            }
            "DescribeTags" => {
                let arns = p.list("ResourceArns", "");
                require(arns.len() <= 20, "ValidationError", "at most 20 ARNs")?;
                let all = self.balancers.iter().chain(&self.groups).filter(|r| arns.contains(&r.arn));
                return Ok(members("TagDescriptions", all.map(|r| pairs("Tags", &r.tags))));
            }
            "DescribeLoadBalancerAttributes" | "DescribeTargetGroupAttributes" => {
                return Ok(pairs("Attributes", &self.subject(p)?.attributes));
            }
            "DescribeTargetHealth" => {
                let all = self.subject(p)?.targets.iter().map(|((id, port), state)| {
                    xml("Target", xml("Id", id) + &xml("Port", port)) + &xml("TargetHealth", xml("State", state))
                });
                return Ok(members("TargetHealthDescriptions", all));
            }
            "ModifyLoadBalancerAttributes" | "ModifyTargetGroupAttributes" => {
                self.subject(p)?.attributes.extend(p.pairs("Attributes"));
            }
            "ModifyListener" | "ModifyTargetGroup" => {
                let mut fields = p.fields();
                fields.retain(|key, _| !key.ends_with("Arn"));
                self.subject(p)?.fields.extend(fields);
            }
            "SetSecurityGroups" => {
                let balancer = self.subject(p)?;
                let possible = !balancer.security_groups.is_empty();
                require(possible, "InvalidConfigurationRequest", "made without groups")?;
                balancer.security_groups = p.list("SecurityGroups", "");
            }
            "SetSubnets" => self.subject(p)?.subnets = p.list("Subnets", ""),
            "RegisterTargets" => register(self.subject(p)?, p)?,
            "DeregisterTargets" => {
                let group = self.subject(p)?;
                for key in p.list("Targets", ".Id").into_iter().zip(p.list("Targets", ".Port")) {
                    require(group.targets.contains_key(&key), "InvalidTarget", "not registered")?;
                    group.targets.insert(key, "draining");
                }
            }
            "DeleteLoadBalancer" => self.balancers.retain(|b| b.arn != p.get("LoadBalancerArn")),
            "DeleteTargetGroup" => {
                let arn = p.get("TargetGroupArn");
                let unused = self.listeners.iter().all(|l| l.get("Forward") != arn);
                require(unused, "ResourceInUse", "a listener uses it")?;
                self.groups.retain(|group| group.arn != arn);
            }
            _ => panic!("the fake does not know {action}"),
        }
        Ok(String::new())
    }

    fn subject(&mut self, p: &Params) -> Result<&mut Resource, (&'static str, String)> {
        let arns = ["LoadBalancerArn", "TargetGroupArn", "ListenerArn"].map(|key| p.get(key));
        let mut all = self.balancers.iter_mut().chain(&mut self.groups).chain(&mut self.listeners);
        all.find(|r| arns.contains(&r.arn.as_str())).ok_or(("ValidationError", "no such ARN".to_owned()))
    }

    fn create(&mut self, action: &str, p: &Params) -> Answer {
        self.serial += 1;
        let (kind, name) = (action.trim_start_matches("Create"), p.get("Name"));
        let new = Resource {
            arn: format!("arn:{kind}/{name}/{}", self.serial),
            fields: p.fields(),
            tags: p.pairs("Tags"),
            subnets: p.list("Subnets", ""),
            security_groups: p.list("SecurityGroups", ""),
            state: "provisioning",
            ..Resource::default()
        };
        let (all, duplicate, key): (_, _, &[&str]) = match kind {
            "LoadBalancer" => {
                require(is_legal(name) && !name.starts_with("internal-"), "ValidationError", name)?;
                let known = new.subnets.iter().all(|id| id.starts_with("subnet-"));
                require(known, "SubnetNotFound", &new.subnets.join(" "))?;
                (&mut self.balancers, "DuplicateLoadBalancerName", &["Name"])
            }
            "TargetGroup" => {
                require(is_legal(name), "ValidationError", name)?;
                let number = |key: &str| p.get(key).parse::<u32>().unwrap();
                let interval = number("HealthCheckIntervalSeconds");
                let legal = interval >= 5
                    && (2..interval).contains(&number("HealthCheckTimeoutSeconds"))
                    && number("HealthyThresholdCount").min(number("UnhealthyThresholdCount")) >= 2;
                require(legal, "ValidationError", "health check out of range")?;
                (&mut self.groups, "DuplicateTargetGroupName", &["Name"])
            }
            _ => {
                let dualstack = self.subject(p)?.get("IpAddressType") == "dualstack";
                let group = self.groups.iter().find(|g| g.arn == new.get("Forward"));
                let fits = group.is_some_and(|g| dualstack || g.get("IpAddressType") == "ipv4");
                require(fits, "InvalidConfigurationRequest", "unusable target group")?;
                (&mut self.listeners, "DuplicateListener", &["LoadBalancerArn", "Port"])
            }
        };
        let existing = all.iter().find(|old| key.iter().all(|k| old.get(k) == new.get(k)));
        let result = existing.unwrap_or(&new).clone();
        require(result.fields == new.fields, duplicate, "exists with other settings")?;
        if result.arn == new.arn {
            all.push(new);
        }
        Ok(members(&format!("{kind}s"), [result.render(&format!("{kind}Arn"))]))
    }
}

/// The VPC is 10.0.0.0/16 and all of IPv6.
fn register(group: &mut Resource, p: &Params) -> Result<(), (&'static str, String)> {
    let [id, port, zone] = ["Id", "Port", "AvailabilityZone"].map(|f| p.get(&format!("Targets.member.1.{f}")));
    let ipv6 = group.get("IpAddressType") == "ipv6";
    require(id.contains(':') == ipv6, "ValidationError", "wrong family")?;
    require(ipv6 || id.starts_with("10."), "InvalidTarget", id)?;
    let inside = ipv6 || id.starts_with("10.0.");
    require(inside == zone.is_empty(), "ValidationError", "The Availability Zone is required outside the VPC only")?;
    group.targets.insert((id.to_owned(), port.to_owned()), "initial");
    Ok(())
}

fn is_legal(name: &str) -> bool {
    let word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    name.len() <= 32 && name.split('-').all(word)
}

fn by_name(all: &[Resource], kind: &str, missing: &'static str, p: &Params) -> Answer {
    let found: Vec<_> = all.iter().filter(|r| r.get("Name") == p.get("Names.member.1")).collect();
    require(!found.is_empty(), missing, "not found")?;
    Ok(page(&found, kind, p))
}

/// Pages hold one item.
fn page(all: &[&Resource], kind: &str, p: &Params) -> String {
    let at: usize = p.get("Marker").parse().unwrap_or(0);
    let item = all.get(at).map(|r| r.render(&format!("{kind}Arn")));
    let marker = all.get(at + 1).map(|_| xml("NextMarker", at + 1));
    members(&format!("{kind}s"), item) + &marker.unwrap_or_default()
}

fn members(tag: &str, items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    xml(tag, items.into_iter().map(|item| xml("member", item)).collect::<String>())
}

fn pairs(tag: &str, map: &Map) -> String {
    members(tag, map.iter().map(|(key, value)| xml("Key", key) + &xml("Value", value)))
}
