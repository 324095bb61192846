use super::fake::Record;
use super::*;
use crate::endpoint::aws::names;

#[tokio::test]
async fn one_pass_creates_everything_and_then_reports_what_it_waits_for() {
    let bench = Bench::new().await;
    bench.inspect().await.unwrap();
    assert!(bench.cloud().writes().is_empty());

    let first = bench.ensure().await.unwrap();
    assert!(first.pending.unwrap().contains("provisioning"));
    assert_eq!(first.registered, bench.targets);
    assert!(first.healthy.is_empty());
    bench.assert_complete();

    bench.cloud().elb.settle();
    assert!(bench.ensure().await.unwrap().pending.unwrap().contains("INSYNC"));
    bench.cloud().settle();
    assert_eq!(bench.ensure().await.unwrap().pending, None);
}

#[tokio::test]
async fn a_converged_pass_only_reads_and_calls_route53_once() {
    let bench = Bench::converged().await;
    bench.ensure().await.unwrap();
    let cloud = bench.cloud();
    assert!(cloud.writes().is_empty());
    assert_eq!(cloud.calls.len(), 9, "{:?}", cloud.calls);
    assert_eq!(cloud.calls.iter().filter(|call| call.starts_with("route53")).count(), 1);
}

#[tokio::test]
async fn a_replacement_registers_first_and_reports_the_old_target_until_it_has_drained() {
    let mut bench = Bench::converged().await;
    bench.targets = addresses(&["10.0.1.1", "10.0.3.1"]);
    let observed = bench.ensure().await.unwrap();
    assert_eq!(observed.registered, addresses(&["10.0.1.1", "10.0.2.1", "10.0.3.1"]));
    assert_eq!(observed.healthy, addresses(&["10.0.1.1"]));
    bench.converge().await;
    assert_eq!(bench.cloud().writes(), ["RegisterTargets", "DeregisterTargets"]);
}

#[tokio::test]
async fn a_target_outside_the_vpc_is_registered_in_all_zones() {
    let mut bench = Bench::new().await;
    bench.targets = addresses(&["10.0.1.1", "10.9.0.1"]);
    bench.converge().await;
}

#[tokio::test]
async fn ipv6_gets_a_dualstack_balancer_and_both_aliases() {
    let mut bench = Bench::new().await;
    bench.nlb.network.ip_family = IpFamily::IPv6;
    bench.targets = addresses(&["2001:db8::1", "2001:db8::2"]);
    bench.converge().await;
    bench.assert_complete();
    bench.remove_all().await;
    bench.assert_empty();
}

#[tokio::test]
async fn the_name_may_be_the_apex_of_its_zone() {
    let mut bench = Bench::new().await;
    bench.rename("example.internal");
    let apex = ["NS", "SOA"].map(|kind| Record::plain("example.internal", kind, "ns"));
    bench.cloud().zone.records.extend(apex.clone());
    bench.converge().await;
    bench.remove_all().await;
    assert_eq!(bench.cloud().zone.records, apex);
}

#[tokio::test]
async fn awkward_names_are_made_legal() {
    let mut bench = Bench::new().await;
    bench.names.owner.name = "n".repeat(253);
    for start in ["internal", "xn--a--b", "thirteenchars.x", "etcd", &"a".repeat(63)] {
        bench.rename(&format!("{start}.example.internal"));
        bench.ensure().await.unwrap();
    }
    assert_eq!(bench.cloud().elb.balancers.len(), 5);
}

#[test]
fn names_follow_from_the_zone_and_dns_name_alone() {
    // A different formula would orphan every existing balancer.
    assert_eq!(names::resource(ZONE_ID, NAME), "etcd-prod-example-i-1d07f6f747cf");
    assert_eq!(names::resource(&format!("/hostedzone/{ZONE_ID}"), NAME), names::resource(ZONE_ID, NAME));
    assert_ne!(names::resource("ZOTHER", NAME), names::resource(ZONE_ID, NAME));
}

#[tokio::test]
async fn removal_is_not_done_until_the_target_group_is_released() {
    let bench = Bench::converged().await;
    assert_eq!(bench.remove().await, Ok(false));
    bench.cloud().settle();
    assert_eq!(bench.remove().await, Ok(true));
    bench.assert_empty();
}

#[tokio::test]
async fn removal_does_not_need_the_hosted_zone() {
    let bench = Bench::converged().await;
    bench.cloud().zone.deleted = true;
    bench.cloud().zone.records.clear();
    bench.remove_all().await;
    bench.assert_empty();
}

#[tokio::test]
async fn a_crash_after_any_write_ends_in_one_of_everything_and_then_in_nothing() {
    let bench = Bench::new().await;
    bench.converge().await;
    let creating = bench.cloud().writes().len();
    for write in 1..=creating {
        *bench.cloud() = Cloud { lose_write: Some(write), ..Cloud::default() };
        assert_error(bench.ensure().await, Error::Unavailable, "AnswerLost");
        bench.dns().forget_change();
        bench.converge().await;
        bench.assert_complete();
        assert_eq!(bench.cloud().writes().len(), creating, "write {write} was repeated");

        *bench.cloud() = Cloud { lose_write: Some(write), ..Cloud::default() };
        bench.ensure().await.unwrap_err();
        bench.remove_all().await;
        bench.assert_empty();
    }
}

#[tokio::test]
async fn a_crash_during_removal_leaves_nothing_behind() {
    for write in 1..=2 {
        let bench = Bench::converged().await;
        bench.cloud().lose_write = Some(write);
        bench.remove().await.unwrap_err();
        bench.remove_all().await;
        bench.assert_empty();
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_admits_a_burst_and_then_waits_out_the_window() {
    let limit = RateLimit::new(5, Duration::from_secs(1));
    let start = tokio::time::Instant::now();
    for call in 0..12 {
        limit.admit().await;
        assert_eq!(start.elapsed().as_secs(), call / 5);
    }
}
