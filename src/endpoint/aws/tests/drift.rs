use super::fake::{Edit, Record};
use super::*;

pub const DRIFTS: &[(&str, Edit)] = &[
    ("deleted balancer", |c| c.elb.balancers.clear()),
    ("deleted listener", |c| c.elb.listeners.clear()),
    ("deleted target group", |c| {
        c.elb.listeners.clear();
        c.elb.groups.clear();
    }),
    ("deleted targets", |c| c.elb.groups[0].targets.clear()),
    ("stray target", |c| add_target(c, "10.0.9.9", "2379")),
    ("target on another port", |c| add_target(c, "10.0.1.1", "22")),
    ("listener's action", |c| c.elb.listeners[0].set("Forward", "arn:other")),
    ("listener's protocol", |c| c.elb.listeners[0].set("Protocol", "TLS")),
    ("health check's path", |c| c.elb.groups[0].set("HealthCheckPath", "/")),
    ("health check's status", |c| c.elb.groups[0].set("Status", "200-599")),
    ("group's attributes", |c| c.elb.groups[0].attributes.clear()),
    ("balancer's attributes", |c| c.elb.balancers[0].attributes.clear()),
    ("security groups", |c| c.elb.balancers[0].security_groups.push("sg-open".into())),
    ("missing subnet", |c| c.elb.balancers[0].subnets.truncate(1)),
    ("deleted alias", |c| c.zone.records.retain(|r| r.kind != "A")),
    ("deleted ownership record", |c| c.zone.records.retain(|r| r.kind != "TXT")),
    ("deleted records", |c| c.zone.records.clear()),
    ("edited alias", |c| alias(c).value = "elsewhere.example.".into()),
    ("address for alias", |c| *alias(c) = Record::plain(NAME, "A", "10.0.9.9")),
    ("CNAME for alias", |c| *alias(c) = Record::plain(NAME, "CNAME", "x.example")),
    ("stray AAAA", |c| c.zone.records.push(Record::plain(NAME, "AAAA", "2001:db8::9"))),
];

fn alias(cloud: &mut Cloud) -> &mut Record {
    cloud.zone.records.iter_mut().find(|record| record.kind != "TXT").unwrap()
}

fn add_target(cloud: &mut Cloud, address: &str, port: &str) {
    cloud.elb.groups[0].targets.insert((address.into(), port.into()), "healthy");
}

#[tokio::test]
async fn every_drift_heals_in_one_pass() {
    let bench = Bench::converged().await;
    let elb = bench.cloud().elb.clone();
    let zone = bench.cloud().zone.clone();
    for (name, edit) in DRIFTS {
        println!("{name}");
        let (elb, zone) = (elb.clone(), zone.clone());
        *bench.cloud() = Cloud { elb, zone, ..Cloud::default() };
        edit(&mut bench.cloud());
        bench.converge().await;
        bench.assert_complete();
    }
}

#[tokio::test]
async fn a_draining_target_that_is_still_wanted_is_registered_again() {
    let mut bench = Bench::converged().await;
    let wanted = std::mem::take(&mut bench.targets);
    bench.ensure().await.unwrap();
    bench.targets = wanted;
    bench.converge().await;
}

#[tokio::test]
async fn subnets_are_added_and_never_taken_away() {
    let mut bench = Bench::converged().await;
    bench.nlb.network.subnet_ids = vec!["subnet-c".into()];
    bench.converge().await;
    assert_eq!(bench.cloud().elb.balancers[0].subnets, ["subnet-a", "subnet-b", "subnet-c"]);
}

#[tokio::test]
async fn what_is_ours_is_found_on_later_pages_and_its_neighbours_stay() {
    let bench = Bench::converged().await;
    let mut neighbour = bench.cloud().elb.listeners[0].clone();
    neighbour.arn = "arn:neighbour".into();
    neighbour.set("Port", "443");
    bench.cloud().elb.listeners.insert(0, neighbour);
    let records = ["CAA", "MX"].map(|kind| Record::plain(NAME, kind, "x"));
    bench.cloud().zone.records.extend(records.clone());

    bench.converge().await;
    assert!(bench.cloud().writes().is_empty());
    bench.remove_all().await;
    assert_eq!(bench.cloud().zone.records, records);
}
