use super::*;

const LIST_RECORDS: &str = "route53:ListResourceRecordSets";

#[tokio::test]
async fn throttling_is_retried_a_bounded_number_of_times() {
    let bench = Bench::converged().await;
    let attempts = MAX_ATTEMPTS as usize;
    for (action, code) in
        [("elasticloadbalancing:DescribeTargetHealth", "Throttling"), (LIST_RECORDS, "PriorRequestNotComplete")]
    {
        bench.cloud().refuse = Some((action.into(), code, attempts - 1));
        bench.ensure().await.unwrap();
        bench.cloud().refuse = Some((action.into(), code, attempts));
        assert_error(bench.ensure().await, Error::Throttled, action);
    }
}

#[tokio::test]
async fn a_route53_failure_does_not_hold_up_a_target_change() {
    let mut bench = Bench::converged().await;
    bench.cloud().refuse = Some((LIST_RECORDS.into(), "AccessDenied", 1));
    bench.targets = addresses(&["10.0.3.1"]);
    assert_error(bench.ensure().await, Error::Denied, LIST_RECORDS);
    assert_eq!(bench.cloud().writes(), ["RegisterTargets", "DeregisterTargets"]);
}

#[tokio::test]
async fn a_target_that_cannot_be_registered_leaves_the_old_ones_serving() {
    let mut bench = Bench::converged().await;
    for address in ["203.0.113.7", "2001:db8::1"] {
        bench.targets = addresses(&[address]);
        assert_error(bench.ensure().await, Error::Invalid, address);
    }
    assert!(!bench.cloud().writes().contains(&"DeregisterTargets"));
}

#[tokio::test]
async fn bad_credentials_are_named_and_never_quoted() {
    let mut bench = Bench::new().await;
    for (key, words) in [("AKIDWRONG", "rejected the credentials"), ("AKID\nFAKE", "AccessKeyID"), ("", "AccessKeyID")]
    {
        bench.nlb.identity.source.as_mut().unwrap().access_key_id = key.into();
        assert_error(bench.inspect().await, Error::Denied, words);
    }
    bench.nlb.identity.source.as_mut().unwrap().access_key_id = format!("{ACCESS_KEY_ID}\n");
    bench.inspect().await.unwrap();
}

#[tokio::test]
async fn mistakes_in_the_site_are_named_and_never_block_removal() {
    let mut bench = Bench::new().await;
    for (zone, name, words) in
        [("ZNONE", NAME, "hostedZoneID"), (ZONE_ID, "etcd.notexample.internal", "outside hosted zone ZFAKE")]
    {
        bench.zone.hosted_zone_id = zone.into();
        bench.rename(name);
        assert_error(bench.inspect().await, Error::Invalid, words);
        assert_error(bench.ensure().await, Error::Invalid, words);
        bench.remove_all().await;
        bench.assert_empty();
    }
    bench.nlb.region = "eu west".into();
    assert_error(bench.inspect().await, Error::Invalid, "not an AWS region");
}

#[tokio::test]
async fn mistakes_in_the_network_are_named() {
    let mut bench = Bench::new().await;
    bench.nlb.network.subnet_ids = vec!["typo".into()];
    assert_error(bench.ensure().await, Error::Invalid, "SubnetNotFound: typo");
    bench.nlb.network.vpc_id = "vpc-2".into();
    assert_error(bench.ensure().await, Error::Invalid, "vpc-2");
    bench.nlb.network.security_group_ids.clear();
    assert_error(bench.ensure().await, Error::Invalid, "security group");
    assert!(bench.cloud().elb.balancers.is_empty());
}

#[tokio::test]
async fn a_failed_balancer_is_reported_as_unusable() {
    let bench = Bench::converged().await;
    bench.cloud().elb.balancers[0].state = "failed";
    assert_error(bench.ensure().await, Error::Unavailable, "delete it");
    assert!(bench.observe().await.unwrap().pending.is_some());
}

#[tokio::test]
async fn a_later_failure_keeps_the_reading_of_the_targets_and_the_repair_of_the_alias() {
    let bench = Bench::converged().await;
    for action in ["DescribeListeners", "DescribeLoadBalancerAttributes"] {
        bench.cloud().refuse = Some((format!("elasticloadbalancing:{action}"), "Throttling", usize::MAX));
        bench.cloud().zone.records.clear();
        let observed = bench.observe().await.unwrap();
        assert_eq!(observed.healthy, bench.targets);
        assert_error(Err::<(), _>(observed.trouble.unwrap()), Error::Throttled, action);
        bench.assert_complete();
    }
}
