use super::fake::{Edit, Record};
use super::*;

fn claim_for_another(cloud: &mut Cloud) {
    cloud.zone.records.retain(|record| record.kind != "TXT");
    cloud.zone.records.push(Record::plain(OWNERSHIP_NAME, "TXT", "\"instance=ffff\""));
}

#[tokio::test]
async fn a_second_management_cluster_halts_and_touches_nothing() {
    let mut bench = Bench::converged().await;
    bench.names.owner.instance = "ffff".into();
    bench.targets.clear();
    assert_error(bench.inspect().await, Error::Foreign, INSTANCE);
    assert_error(bench.ensure().await, Error::Foreign, INSTANCE);
    assert_eq!(bench.remove().await, Ok(true));
    assert!(bench.cloud().writes().is_empty());
}

#[tokio::test]
async fn an_ownership_record_of_the_first_release_is_recognised() {
    let bench = Bench::converged().await;
    let text = format!("\"instance={INSTANCE},owner=default/prod,written=2026-01-01T00:00:00Z\"");
    bench.cloud().zone.records.retain(|record| record.kind != "TXT");
    bench.cloud().zone.records.push(Record::plain(OWNERSHIP_NAME, "TXT", &text));
    bench.converge().await;
    assert!(bench.cloud().writes().is_empty());
}

#[tokio::test]
async fn an_untagged_balancer_or_group_is_neither_adopted_nor_deleted() {
    let cases: [(&str, Edit); 2] = [
        ("load balancer etcd-prod", |c| {
            c.elb.balancers[0].tags.clear();
            c.elb.groups.clear();
        }),
        ("target group etcd-prod", |c| {
            c.elb.groups[0].tags.clear();
            c.elb.balancers.clear();
        }),
    ];
    for (object, edit) in cases {
        let bench = Bench::converged().await;
        edit(&mut bench.cloud());
        let before = bench.cloud().elb.clone();
        assert_error(bench.inspect().await, Error::Foreign, object);
        assert_error(bench.ensure().await, Error::Foreign, object);
        assert_eq!(bench.remove().await, Ok(true));
        assert_eq!(bench.cloud().elb, before);
    }
}

#[tokio::test]
async fn foreign_records_are_neither_replaced_nor_deleted() {
    let bench = Bench::new().await;
    for record in [
        Record::plain(NAME, "A", "10.0.9.9"),
        Record { ttl: None, ..Record::plain(NAME, "A", "other.elb.example.") },
        Record::plain(NAME, "CNAME", "x.example"),
        Record::plain(NAME, "NS", "ns.example"),
        Record::plain(OWNERSHIP_NAME, "TXT", &format!("\"instance={INSTANCE}ff\"")),
    ] {
        bench.cloud().zone.records = vec![record.clone()];
        assert_error(bench.inspect().await, Error::Foreign, NAME);
        assert_error(bench.ensure().await, Error::Foreign, NAME);
        bench.remove_all().await;
        assert_eq!(bench.cloud().zone.records, [record]);
    }
}

#[tokio::test]
async fn an_alias_to_our_balancer_is_removed_even_without_its_ownership_record() {
    let bench = Bench::converged().await;
    bench.cloud().zone.records.retain(|record| record.kind != "TXT");
    bench.inspect().await.unwrap();
    bench.remove_all().await;
    bench.assert_empty();
}

#[tokio::test]
async fn a_write_fails_whole_if_the_name_changed_hands_since_it_was_read() {
    let first_claim: Edit = |c| c.zone.records.clear();
    let repair: Edit = |c| c.zone.records.retain(|record| record.kind != "A");
    for edit in [first_claim, repair] {
        let bench = Bench::converged().await;
        edit(&mut bench.cloud());
        bench.cloud().race = Some(("ChangeResourceRecordSets", claim_for_another));
        assert_error(bench.ensure().await, Error::Unavailable, "InvalidChangeBatch");
        assert_eq!(bench.cloud().zone.records.len(), 1);
        assert_error(bench.ensure().await, Error::Foreign, "instance ffff");
    }
}

#[tokio::test]
async fn an_identical_group_that_another_has_just_made_is_not_adopted() {
    let bench = Bench::converged().await;
    let theirs: Edit = |c| {
        let group = &mut c.elb.groups[0];
        group.set("Name", &crate::endpoint::aws::names::resource(ZONE_ID, NAME));
        group.tags.insert(INSTANCE_KEY.into(), "ffff".into());
    };
    bench.cloud().elb.groups[0].set("Name", "not-there-yet");
    bench.cloud().race = Some(("CreateTargetGroup", theirs));
    assert_error(bench.ensure().await, Error::Foreign, "instance ffff");
    assert_eq!(bench.cloud().writes(), ["CreateTargetGroup"]);
}
