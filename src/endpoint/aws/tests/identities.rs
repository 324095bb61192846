use super::fake::EXTERNAL_ID;
use super::*;

fn tenant() -> Identity {
    let mut chain = identity(&["hub", "tenant"]);
    chain.roles[1].external_id = Some(EXTERNAL_ID.into());
    chain
}

async fn as_tenant() -> Bench {
    let mut bench = Bench::new().await;
    bench.act_as(tenant());
    bench
}

#[tokio::test]
async fn a_chain_is_assumed_once_and_its_last_role_makes_every_call() {
    let bench = as_tenant().await;
    bench.converge().await;
    bench.remove_all().await;
    let calls = bench.cloud().take_calls();
    assert_eq!(calls[..2], ["AssumeRole by AKIDFAKE", "AssumeRole by hub"]);
    assert!(calls[2..].iter().all(|call| call.ends_with("by tenant")), "{calls:?}");
}

#[tokio::test]
async fn with_no_keys_the_manager_acts_or_assumes_the_first_role() {
    let mut bench = Bench::new().await;
    bench.nlb.identity = Identity::default();
    bench.zone.identity = Identity { source: None, ..identity(&["hub"]) };
    bench.inspect().await.unwrap();
    let expected = ["DescribeTargetGroups by AKIDMANAGER", "AssumeRole by AKIDMANAGER", "GetHostedZone by hub"];
    assert_eq!(bench.cloud().take_calls()[1..4], expected);
}

#[tokio::test]
async fn a_roles_settings_reach_sts() {
    let mut bench = Bench::new().await;
    bench.nlb.identity.roles = vec![AwsRole {
        arn: "arn:role/hub".into(),
        external_id: None,
        session_name: Some("audit".into()),
        duration_seconds: Some(900),
        inline_policy: Some(r#"{"a":"b&c"}"#.into()),
        policy_arns: vec!["arn:one".into(), "arn:two".into()],
    }];
    bench.inspect().await.unwrap();
    let request = bench.cloud().sts.requests[0].clone();
    let sent = ["RoleSessionName", "DurationSeconds", "Policy", "PolicyArns.member.2.arn"].map(|key| request.get(key));
    assert_eq!(sent, ["audit", "900", r#"{"a":"b&c"}"#, "arn:two"]);
}

#[tokio::test]
async fn a_chain_that_aws_refuses_gets_neither_anothers_session_nor_the_managers_keys() {
    let mut bench = as_tenant().await;
    bench.converge().await;
    let mut stranger = tenant();
    stranger.source.as_mut().unwrap().access_key_id = "AKIDWRONG".into();
    for (chain, words) in [
        (identity(&["hub", "tenant"]), "check the role's trust policy and the externalID"),
        (identity(&["tenant"]), "role arn:role/tenant"),
        (stranger, "rejected the credentials"),
    ] {
        bench.cloud().take_calls();
        bench.act_as(chain);
        assert_error(bench.ensure().await, Error::Denied, words);
        assert_eq!(bench.cloud().calls, ["sts:AssumeRole"]);
    }
}

#[tokio::test]
async fn a_session_that_is_about_to_expire_is_not_used_again() {
    let mut bench = Bench::new().await;
    bench.zone.identity = identity(&["hub"]);
    bench.cloud().sts.early = 3500;
    bench.inspect().await.unwrap();
    assert_eq!(bench.cloud().sts.requests.len(), 2);
}

#[tokio::test]
async fn revoked_sessions_are_replaced_link_by_link() {
    let bench = as_tenant().await;
    bench.converge().await;
    bench.cloud().sts.sessions.clear();
    assert_error(bench.ensure().await, Error::Denied, "DescribeLoadBalancers");
    assert_error(bench.ensure().await, Error::Denied, "AssumeRole");
    bench.converge().await;
}

#[tokio::test]
async fn throttling_and_bad_settings_at_sts_are_named() {
    let mut bench = as_tenant().await;
    bench.cloud().refuse = Some(("sts:AssumeRole".into(), "Throttling", MAX_ATTEMPTS as usize));
    assert_error(bench.inspect().await, Error::Throttled, "sts:AssumeRole");
    bench.nlb.identity.roles[1].duration_seconds = Some(7200);
    assert_error(bench.inspect().await, Error::Invalid, "correct the AWSClusterRoleIdentity");
}
