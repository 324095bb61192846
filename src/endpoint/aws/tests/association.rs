use super::*;

async fn private() -> Bench {
    let bench = Bench::new().await;
    bench.cloud().zone.vpcs = vec!["vpc-hub".into()];
    bench
}

pub async fn across_accounts() -> Bench {
    let mut bench = private().await;
    bench.cloud().zone.owner = Some("dns");
    bench.zone.identity = identity(&["dns"]);
    bench.zone.associate_as = Some(identity(&[]));
    bench
}

fn association_calls(bench: &Bench) -> Vec<String> {
    bench.cloud().take_calls().into_iter().filter(|call| call.contains("VPC")).collect()
}

/// The advice of a pass that nothing holds up.
async fn advice(bench: &Bench) -> String {
    bench.ensure().await.unwrap();
    bench.cloud().settle();
    let observed = bench.ensure().await.unwrap();
    assert_eq!(observed.pending, None);
    bench.assert_complete();
    observed.advice.unwrap()
}

#[tokio::test]
async fn a_zone_that_is_not_associated_is_reported_until_it_is() {
    let bench = private().await;
    assert!(advice(&bench).await.contains("ZFAKE is not associated with vpc-1"));
    assert!(association_calls(&bench).is_empty());
    bench.cloud().zone.vpcs.push("vpc-1".into());
    bench.converge().await;
}

#[tokio::test]
async fn in_one_account_one_call_associates_the_zone_and_removal_leaves_that() {
    for roles in [&[][..], &["hub"]] {
        let mut bench = private().await;
        bench.zone.identity = identity(roles);
        bench.zone.associate_as = Some(identity(&[]));
        bench.converge().await;
        bench.remove_all().await;
        assert_eq!(association_calls(&bench), ["AssociateVPCWithHostedZone by AKIDFAKE"]);
        assert_eq!(bench.cloud().zone.vpcs, ["vpc-hub", "vpc-1"]);
    }
}

#[tokio::test]
async fn across_accounts_the_zones_identity_authorizes_and_the_vpcs_associates() {
    let bench = across_accounts().await;
    bench.converge().await;
    let expected = [
        "AssociateVPCWithHostedZone by AKIDFAKE",
        "CreateVPCAssociationAuthorization by dns",
        "AssociateVPCWithHostedZone by AKIDFAKE",
        "DeleteVPCAssociationAuthorization by dns",
    ];
    assert_eq!(association_calls(&bench), expected);
    assert_eq!(bench.cloud().zone.vpcs, ["vpc-hub", "vpc-1"]);
    assert!(bench.cloud().zone.authorized.is_empty());
}

#[tokio::test]
async fn a_refused_association_names_the_permission_and_leaves_no_authorization() {
    for action in ["route53:AssociateVPCWithHostedZone", "route53:CreateVPCAssociationAuthorization"] {
        let bench = across_accounts().await;
        bench.cloud().refuse = Some((action.into(), "AccessDenied", usize::MAX));
        assert!(advice(&bench).await.contains(&format!("allow {action} ")));
        assert!(bench.cloud().zone.authorized.is_empty());
        bench.cloud().refuse = None;
        bench.converge().await;
    }
}

#[tokio::test]
async fn a_public_zone_or_a_foreign_name_leads_to_no_association() {
    let mut bench = Bench::new().await;
    bench.zone.associate_as = Some(identity(&[]));
    bench.converge().await;
    assert!(association_calls(&bench).is_empty());

    let bench = across_accounts().await;
    bench.cloud().zone.records.push(fake::Record::plain(NAME, "A", "10.0.9.9"));
    assert_error(bench.ensure().await, Error::Foreign, NAME);
    assert!(association_calls(&bench).is_empty());
}

#[tokio::test]
async fn asking_for_an_association_with_no_known_vpc_is_reported() {
    let mut bench = across_accounts().await;
    bench.zone.vpc = None;
    assert!(advice(&bench).await.contains("associateVPC does nothing"));
}
