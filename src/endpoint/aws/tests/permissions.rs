use serde_json::Value;

use super::drift::DRIFTS;
use super::fake::is_write;
use super::*;

/// AWS checks these on the caller while it serves other calls.
const IMPLIED: [&str; 10] = [
    "ec2:DescribeAccountAttributes",
    "ec2:DescribeAddresses",
    "ec2:DescribeInstances",
    "ec2:DescribeInternetGateways",
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeSubnets",
    "ec2:DescribeVpcs",
    "ec2:GetSecurityGroupsForVpc",
    "elasticloadbalancing:AddTags",
    "iam:CreateServiceLinkedRole",
];

/// Their failure is only advice. IAM can confine them to zones and VPCs, which only the user knows.
const ASSOCIATION: [&str; 3] = [
    "route53:AssociateVPCWithHostedZone",
    "route53:CreateVPCAssociationAuthorization",
    "route53:DeleteVPCAssociationAuthorization",
];

/// Each allowed action, with its condition.
fn policy() -> Vec<(String, Value)> {
    let text = include_str!("../../../../config/aws/iam-policy.json");
    let policy: Value = serde_json::from_str(text).unwrap();
    let mut allowed = Vec::new();
    for statement in policy["Statement"].as_array().unwrap() {
        for action in statement["Action"].as_array().unwrap() {
            allowed.push((action.as_str().unwrap().to_owned(), statement["Condition"].clone()));
        }
    }
    allowed
}

/// Creation, the repair of all edits at once, and removal, up to the first error.
async fn whole_life(bench: &Bench) -> Result<(), Error> {
    bench.ensure().await?;
    bench.cloud().settle();
    for (_, edit) in DRIFTS.iter().filter(|(name, _)| !name.starts_with("deleted")) {
        edit(&mut bench.cloud());
    }
    bench.ensure().await?;
    bench.remove().await.map(drop)
}

#[tokio::test]
async fn the_policy_allows_exactly_the_calls_that_are_made() {
    let bench = Bench::new().await;
    whole_life(&bench).await.unwrap();
    let mut needed: BTreeSet<_> = bench.cloud().calls.iter().cloned().collect();
    let across_accounts = association::across_accounts().await;
    across_accounts.ensure().await.unwrap();
    needed.extend(across_accounts.cloud().calls.iter().cloned());
    // It is for the source identity, and on roles that only the user knows.
    assert!(needed.remove("sts:AssumeRole"));
    needed.extend(IMPLIED.map(str::to_owned));
    let allowed: BTreeSet<_> = policy().into_iter().map(|(action, _)| action).collect();
    assert_eq!(allowed, needed);
}

#[test]
fn the_policy_confines_every_write_but_association() {
    for (action, condition) in policy().into_iter().filter(|(action, _)| is_write(action)) {
        let tagged = match action.strip_prefix("elasticloadbalancing:") {
            Some("AddTags" | "CreateLoadBalancer" | "CreateTargetGroup") => "RequestTag",
            Some(_) => "ResourceTag",
            None => {
                assert!(condition.is_object() || ASSOCIATION.contains(&action.as_str()), "{action}");
                continue;
            }
        };
        assert_eq!(condition["Null"][format!("aws:{tagged}/{INSTANCE_KEY}")], "false", "{action}");
    }
}

#[tokio::test]
async fn each_missing_permission_is_named() {
    let bench = Bench::new().await;
    for (action, _) in policy() {
        if !IMPLIED.contains(&action.as_str()) && !ASSOCIATION.contains(&action.as_str()) {
            let refuse = Some((action.clone(), "AccessDenied", 1));
            *bench.cloud() = Cloud { refuse, ..Cloud::default() };
            assert_error(whole_life(&bench).await, Error::Denied, &format!("allow {action} "));
        }
    }
}
