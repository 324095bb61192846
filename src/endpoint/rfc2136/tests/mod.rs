mod fake;

use self::fake::{Fake, record};
use super::*;
use crate::endpoint::Owner;

const OURS: &str = "_capi-etcd-owner.e.test TXT instance=1f";
const THEIRS: &str = "_capi-etcd-owner.e.test TXT instance=2e";

fn names(all: &[&str]) -> Names {
    Names {
        owner: Owner { instance: "1f".into(), namespace: "ns".into(), name: "prod".into() },
        base: "e.test".into(),
        all: all.iter().map(|name| name.to_string()).collect(),
        ttl: 5,
    }
}

/// A host name, or addresses with spaces between them.
fn to(text: &str) -> Destination {
    let addresses: Result<_, _> = text.split(' ').map(str::parse::<std::net::IpAddr>).collect();
    addresses.map_or(Destination::Host { name: text.into(), alias: None }, Destination::Addresses)
}

fn records(pairs: &[(&str, &str)]) -> Records {
    pairs.iter().map(|(name, destination)| (name.to_string(), to(destination))).collect()
}

#[tokio::test]
async fn names_are_made_repointed_one_by_one_and_removed() {
    let (fake, names) = (Fake::start(&["other.test A 192.0.2.9"]).await, names(&["a.e.test", "b.e.test"]));
    let dns = Server::new(&names, &fake.site);
    assert_eq!(dns.inspect(None).await, Ok(()));
    assert_eq!(fake.lines(), ["other.test A 192.0.2.9"]);

    let first = records(&[("a.e.test", "192.0.2.1 2001:db8::1"), ("b.e.test", "192.0.2.2")]);
    assert_eq!(dns.ensure(&first).await, Ok(None));
    assert_eq!(dns.ensure(&records(&[("a.e.test", "2001:db8::3")])).await, Ok(None));
    assert_eq!(fake.lines(), [OURS, "a.e.test AAAA 2001:db8::3", "b.e.test A 192.0.2.2", "other.test A 192.0.2.9"]);

    fake.zone.lock().unwrap().records.push(record("b.e.test TXT note"));
    assert_eq!(dns.remove(None).await, Ok(true));
    assert_eq!(fake.lines(), ["b.e.test TXT note", "other.test A 192.0.2.9"]);
}

#[tokio::test]
async fn a_converged_pass_sends_no_update_and_a_new_ttl_sends_one() {
    let (fake, mut names) = (Fake::start(&[OURS, "e.test CNAME lb.example"]).await, names(&["e.test"]));
    let wanted = records(&[("e.test", "lb.example")]);
    assert_eq!(Server::new(&names, &fake.site).ensure(&wanted).await, Ok(None));
    assert_eq!(fake.zone.lock().unwrap().updates, 0);
    names.ttl = 30;
    assert_eq!(Server::new(&names, &fake.site).ensure(&wanted).await, Ok(None));
    assert_eq!(fake.zone.lock().unwrap().updates, 1);
}

#[tokio::test]
async fn a_wildcard_of_the_zone_does_not_make_a_name_foreign() {
    let wildcard = ["*.test A 192.0.2.9", "*.test TXT v=spf1"];
    let (fake, names) = (Fake::start(&wildcard).await, names(&["e.test"]));
    assert_eq!(Server::new(&names, &fake.site).ensure(&records(&[("e.test", "192.0.2.9")])).await, Ok(None));
    assert_eq!(fake.lines(), [wildcard[0], wildcard[1], OURS, "e.test A 192.0.2.9"]);
}

#[tokio::test]
async fn a_lost_ownership_record_is_restored_from_under_our_own_wildcard() {
    let held = ["*.e.test CNAME lb.example", "e.test CNAME lb.example"];
    let (fake, names) = (Fake::start(&held).await, names(&["e.test", "*.e.test"]));
    let dns = Server::new(&names, &fake.site);
    assert!(matches!(dns.inspect(None).await, Err(Error::Foreign(_))));
    assert_eq!(dns.inspect(Some(&to("lb.example"))).await, Ok(()));
    assert_eq!(dns.ensure(&records(&[("e.test", "lb.example"), ("*.e.test", "lb.example")])).await, Ok(None));
    assert_eq!(fake.lines(), [held[0], OURS, held[1]]);
}

#[tokio::test]
async fn foreign_names_are_reported_and_left_alone() {
    for (zone, says) in [
        (&[THEIRS, "a.e.test A 192.0.2.1"][..], "instance 2e"),
        (&["a.e.test A 192.0.2.9"], "a.e.test"),
        (&["b.e.test TXT note"], "b.e.test"),
    ] {
        let (fake, names) = (Fake::start(zone).await, names(&["a.e.test", "b.e.test"]));
        let dns = Server::new(&names, &fake.site);
        assert!(matches!(dns.inspect(None).await, Err(Error::Foreign(message)) if message.contains(says)), "{says}");
        assert!(matches!(dns.ensure(&records(&[("a.e.test", "192.0.2.1")])).await, Err(Error::Foreign(_))));
        assert_eq!(dns.remove(Some(&to("192.0.2.1"))).await, Ok(true));
        assert_eq!(fake.lines(), zone);
    }
}

#[tokio::test]
async fn whoever_writes_between_our_reading_and_our_update_wins() {
    for (zone, racer) in [
        (&[][..], THEIRS),
        (&[], "e.test A 192.0.2.9"),
        (&["e.test A 192.0.2.1"], "e.test A 192.0.2.9"),
        (&[OURS], THEIRS),
    ] {
        let (fake, names) = (Fake::start(zone).await, names(&["e.test"]));
        fake.zone.lock().unwrap().racer = Some(record(racer));
        let result = Server::new(&names, &fake.site).ensure(&records(&[("e.test", "192.0.2.1")])).await;
        assert!(matches!(result, Err(Error::Unavailable(_))), "{result:?}");
        assert_eq!(fake.lines(), [zone, &[racer]].concat());
    }
}

#[tokio::test]
async fn addresses_give_way_to_a_cname_only_if_the_server_will_keep_it() {
    let zone = [OURS, "e.test A 192.0.2.1", "e.test TXT note"];
    let (fake, names) = (Fake::start(&zone).await, names(&["e.test"]));
    let (dns, wanted) = (Server::new(&names, &fake.site), records(&[("e.test", "lb.example")]));
    assert!(matches!(dns.ensure(&wanted).await, Err(Error::Invalid(message)) if message.contains("type TXT")));
    assert_eq!(fake.lines(), zone);

    fake.zone.lock().unwrap().records.pop();
    assert_eq!(dns.ensure(&wanted).await, Ok(None));
    assert_eq!(fake.lines(), [OURS, "e.test CNAME lb.example"]);
}

#[tokio::test]
async fn inspection_names_each_mistake() {
    let (fake, names) = (Fake::start(&[]).await, names(&["e.test"]));
    let says = async |site: Site, cause: &str| {
        let message = Server::new(&names, &site).inspect(None).await.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    };
    says(Site { secret: Redacted::new("b3RoZXI="), ..fake.site.clone() }, "TSIG key is wrong").await;
    says(Site { key_name: "other".into(), ..fake.site.clone() }, "does not know the TSIG key").await;
    says(Site { zone: "e.test".into(), ..fake.site.clone() }, "not the primary for zone e.test").await;
    says(Site { zone: "est".into(), ..fake.site.clone() }, "e.test is outside zone est").await;
    fake.zone.lock().unwrap().does_not_sign = true;
    says(fake.site.clone(), "no valid TSIG signature").await;
    fake.zone.lock().unwrap().refuses_updates = true;
    says(fake.site.clone(), "refused to update zone test").await;
}
