//! Route 53 with no NLB and no region.

use super::fake::Record;
use super::*;
use crate::endpoint::{Alias, Destination, Dns, Records};

const LABELS: [&str; 5] = ["*", "*.a", "a", "b", "c"];

fn name(label: &str) -> String {
    format!("{label}.{NAME}")
}

fn to(all: &[&str]) -> Destination {
    Destination::Addresses(addresses(all))
}

fn everywhere(destination: &Destination) -> Records {
    LABELS.iter().map(|label| (name(label), destination.clone())).collect()
}

async fn bench() -> Bench {
    let mut bench = Bench::new().await;
    bench.names.all = LABELS.map(name).into();
    (bench.zone.region, bench.zone.vpc) = (None, None);
    bench
}

/// One batch must do all the writing, and the next pass must only read.
async fn write(bench: &Bench, records: &Records) {
    bench.cloud().take_calls();
    assert!(bench.dns().ensure(records).await.unwrap().unwrap().contains("INSYNC"));
    bench.cloud().settle();
    assert_eq!(bench.dns().ensure(records).await, Ok(None));
    assert_eq!(bench.cloud().writes(), ["ChangeResourceRecordSets"]);
}

fn at(bench: &Bench, label: &str) -> Vec<String> {
    let (cloud, name) = (bench.cloud(), format!("{label}.{NAME}."));
    let here = cloud.zone.records.iter().filter(|record| record.name == name);
    let lines = here.map(|r| format!("{} {} {}", r.kind, r.ttl.as_deref().unwrap_or("alias"), r.value));
    lines.collect::<BTreeSet<_>>().into_iter().collect()
}

#[tokio::test]
async fn all_names_are_written_in_one_batch_and_then_read_in_one_call() {
    let bench = bench().await;
    bench.cloud().zone.full_pages = true;
    let neighbours: Vec<_> =
        (0..50).map(|n| Record::plain(&format!("z{n}.example.internal"), "A", "10.0.9.9")).collect();
    bench.cloud().zone.records = neighbours.clone();
    let records = everywhere(&to(&["10.0.1.1", "10.0.1.2", "2001:db8::1"]));
    write(&bench, &records).await;
    for label in [r"\052", r"\052.a", "a", "b", "c"] {
        assert_eq!(at(&bench, label), ["A 5 10.0.1.1 10.0.1.2", "AAAA 5 2001:db8::1"]);
    }
    bench.cloud().take_calls();
    bench.dns().ensure(&records).await.unwrap();
    assert_eq!(bench.cloud().calls, ["route53:ListResourceRecordSets"]);
    assert_eq!(bench.dns().remove(None).await, Ok(true));
    assert_eq!(bench.cloud().zone.records, neighbours);
}

#[tokio::test]
async fn a_name_changes_its_kind_of_destination_and_the_others_stay() {
    let mut bench = bench().await;
    write(&bench, &everywhere(&to(&["10.0.1.1"]))).await;
    let host = |alias| Destination::Host { name: "lb.example".into(), alias };
    let alias = Alias { zone_id: "ZNLB".into(), dual_stack: true };
    for (destination, expected) in [
        (to(&["10.0.2.1"]), &["A 5 10.0.2.1"][..]),
        (to(&["2001:db8::1"]), &["AAAA 5 2001:db8::1"]),
        (host(None), &["CNAME 5 lb.example"]),
        (host(Some(alias)), &["A alias lb.example.", "AAAA alias lb.example."]),
        (to(&["10.0.3.1"]), &["A 5 10.0.3.1"]),
    ] {
        write(&bench, &[(name("b"), destination)].into()).await;
        assert_eq!(at(&bench, "b"), expected);
        assert_eq!(at(&bench, "a"), ["A 5 10.0.1.1"]);
    }
    bench.names.ttl = 30;
    write(&bench, &[(name("a"), to(&["10.0.1.1"]))].into()).await;
    assert_eq!(at(&bench, "a"), ["A 30 10.0.1.1"]);
}

#[tokio::test]
async fn records_between_ours_are_skipped_however_wildcards_sort() {
    for stars_first in [false, true] {
        let bench = bench().await;
        let others = (0..60).map(|n| format!("b{n}")).chain(["0", "1", "2", "0.a", "1.a", "a-1"].map(String::from));
        let others: Vec<_> = others.map(|label| Record::plain(&name(&label), "A", "10.0.9.9")).collect();
        bench.cloud().zone = fake::Zone { records: others.clone(), stars_first, ..Default::default() };
        write(&bench, &everywhere(&to(&["10.0.1.1"]))).await;
        bench.cloud().take_calls();
        bench.dns().remove(None).await.unwrap();
        assert!(bench.cloud().calls.len() < 15);
        assert_eq!(bench.cloud().zone.records, others);
    }
}

#[tokio::test]
async fn one_name_that_another_holds_keeps_all_from_being_written() {
    let bench = bench().await;
    for label in LABELS {
        let theirs = [Record::plain(&name(label), "A", "10.0.9.9")];
        bench.cloud().zone.records = theirs.to_vec();
        let words = format!("DNS name {} ", name(label));
        assert_error(bench.dns().inspect(None).await, Error::Foreign, &words);
        assert_error(bench.dns().ensure(&everywhere(&to(&["10.0.1.1"]))).await, Error::Foreign, &words);
        assert_eq!(bench.dns().remove(None).await, Ok(true));
        assert_eq!(bench.cloud().zone.records, theirs);
    }
}

#[tokio::test]
async fn a_name_that_another_store_has_claimed_is_not_covered_by_our_ownership_record() {
    let bench = bench().await;
    write(&bench, &[(name("a"), to(&["10.0.1.1"]))].into()).await;
    let claim = Record::plain(&name("_capi-etcd-owner.b"), "TXT", "\"instance=ffff\"");
    let theirs = [Record::plain(&name("b"), "A", "10.0.9.9"), claim];
    bench.cloud().zone.records.extend(theirs.clone());
    assert_error(bench.dns().ensure(&everywhere(&to(&["10.0.1.1"]))).await, Error::Foreign, "instance ffff");
    bench.dns().remove(None).await.unwrap();
    assert_eq!(bench.cloud().zone.records, theirs);
}

#[tokio::test]
async fn a_name_that_is_taken_just_before_the_first_write_is_not_overwritten() {
    let bench = bench().await;
    let take: fake::Edit = |c| c.zone.records.push(Record::plain(&name("c"), "A", "10.0.9.9"));
    bench.cloud().race = Some(("ChangeResourceRecordSets", take));
    assert_error(bench.dns().ensure(&everywhere(&to(&["10.0.1.1"]))).await, Error::Unavailable, "already exists");
    assert_eq!(bench.cloud().zone.records, [Record::plain(&name("c"), "A", "10.0.9.9")]);
}

#[tokio::test]
async fn a_lost_ownership_record_is_made_again_while_the_names_lead_to_the_members() {
    let bench = bench().await;
    let records = everywhere(&to(&["10.0.1.1"]));
    write(&bench, &records).await;
    bench.cloud().zone.records.retain(|record| record.kind != "TXT");
    write(&bench, &records).await;
    assert_eq!(at(&bench, "_capi-etcd-owner").len(), 1);
}

#[tokio::test]
async fn a_throttled_change_leaves_the_records_as_they_were() {
    let bench = bench().await;
    write(&bench, &everywhere(&to(&["10.0.1.1"]))).await;
    let before = bench.cloud().zone.clone();
    bench.cloud().refuse = Some(("route53:ChangeResourceRecordSets".into(), "Throttling", usize::MAX));
    assert_error(bench.dns().ensure(&everywhere(&to(&["10.0.2.1"]))).await, Error::Throttled, "Throttling");
    assert_eq!(bench.cloud().zone, before);
}
