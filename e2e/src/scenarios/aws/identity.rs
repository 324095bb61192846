//! The manager acts as the AWSCluster's identity, in that identity's account, or not at all.

use std::collections::BTreeSet;

use crate::harness::{
    account::{Account, Calls, Zone},
    capa::{self, AwsCluster},
    prelude::*,
};

const BALANCING: &str = "elasticloadbalancing";
const EXTERNAL_ID: &str = "agreed-on";

pub fn run() -> Result<()> {
    with_no_identity()?;
    lab::install("capa")?;
    lab::fault("manager start --endpoint-resync=2s")?;
    let controller = capa::identity("Controller", "default", json!({"allowedNamespaces": {}}))?;
    as_the_controller()?;
    as_a_user(&controller)?;
    as_a_role(&controller)?;
    through_a_chain()?;
    with_a_private_zone_in_another_account(&controller)
}

fn cluster(name: &'static str, zone: &Zone, identity: &Value) -> Result<AwsCluster> {
    let cluster = AwsCluster::generate(name, zone)?.merge("EtcdCluster", json!({"replicas": 1}));
    Ok(cluster.merge("AWSCluster", json!({"identityRef": identity})))
}

fn selecting(namespace: &str) -> Value {
    json!({"selector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}})
}

fn role(name: &str, arn: &str, source: &Value, more: Value) -> Result<Value> {
    let mut spec = json!({"roleARN": arn, "sourceIdentityRef": source, "allowedNamespaces": {}});
    json_patch::merge(&mut spec, &more);
    capa::identity("Role", name, spec)
}

/// Checks exactly who called each service: a role's ARN, or else an access key ID.
fn acted_as(calls: &Calls, expected: &[(&str, &str)]) -> Result<()> {
    let calls = calls.ours()?;
    let actors = calls.iter().map(|call| {
        let actor = if call.role.is_empty() { &call.access_key_id } else { &call.role };
        (call.service.as_str(), actor.as_str())
    });
    let (actors, expected): (BTreeSet<_>, BTreeSet<_>) = (actors.collect(), expected.iter().copied().collect());
    ensure!(actors == expected, "the manager called {actors:?}, not {expected:?}");
    say(format!("the manager called only {expected:?}"));
    Ok(())
}

fn own_key() -> Result<String> {
    lab::setting("AWS_ACCESS_KEY_ID")
}

fn with_no_identity() -> Result<()> {
    lab::fault("manager start --aws-namespaces=platform")?;
    let calls = Calls::from_now()?;
    let store = Manifest::standalone("nameless")?.etcd(json!({"replicas": 1})).apply()?;
    store.comes_to_say(condition::ENDPOINT_READY, &["=False IdentityNotAllowed", "--aws-namespaces"])?;
    acted_as(&calls, &[])?;
    lab::fault("manager start --aws-namespaces=platform,default")?;
    store.converges()?;
    Kind::CLUSTER.delete(store.name)?;
    store.vanishes()
}

fn as_the_controller() -> Result<()> {
    let (account, calls, key) = (Account::of_the_lab()?, Calls::from_now()?, own_key()?);
    // The AWS provider fills in the controller's identity.
    let cluster = AwsCluster::generate("controller", &account.public_zone("own")?)?;
    let cluster = cluster.merge("EtcdCluster", json!({"replicas": 1}));
    cluster.apply()?;
    cluster.endpoint_appears_in(&account)?;
    cluster.delete_from(&account)?;
    acted_as(&calls, &[(BALANCING, &key), ("route53", &key)])
}

fn as_a_user(controller: &Value) -> Result<()> {
    let account = Account::fresh();
    let (user, keys) = account.create_user("operator")?;
    let admitted = capa::static_identity("listed", &keys, json!({"list": ["another", "default"]}))?;
    let cluster = cluster("static", &account.public_zone("users")?, &admitted)?;
    // The AWS provider refuses the same identities, so it builds the network first.
    cluster.apply_infrastructure()?;

    // Each has a name of its own, so that no refusal passes for the next.
    let by_nil = capa::static_identity("for-nobody", &keys, Value::Null)?;
    let by_list = capa::static_identity("for-a-list", &keys, json!({"list": ["another"]}))?;
    let by_selector = capa::static_identity("for-a-label", &keys, selecting("another"))?;
    let arn = account.create_role("open", &user, None)?;
    let closed_role = role("closed-role", &arn, &admitted, json!({"allowedNamespaces": {"list": ["another"]}}))?;
    let closed_source = role("open-role", &arn, &by_nil, json!({}))?;

    let calls = Calls::from_now()?;
    let refuses = |identity: &Value, culprit: &str| {
        cluster.act_as(identity)?;
        cluster.store.comes_to_say(condition::ENDPOINT_READY, &["=False", "allowedNamespaces", culprit])?;
        stays(3, "the manager calls AWS as nobody", || {
            let made = calls.ours()?;
            ensure!(made.is_empty(), "{made:?}");
            Ok(())
        })
    };
    cluster.act_as(&by_nil)?;
    cluster.apply_store()?;
    refuses(&by_nil, "for-nobody")?;
    refuses(&by_list, "for-a-list")?;
    refuses(&by_selector, "for-a-label")?;
    refuses(&closed_role, "closed-role")?;
    refuses(&closed_source, "for-nobody")?;
    // Its spec is immutable.
    let admit_controller = |allowed: Value| {
        lab::host(&["kubectl", "delete", "awsclustercontrolleridentity", "default"])?;
        capa::identity("Controller", "default", json!({"allowedNamespaces": allowed}))
    };
    admit_controller(Value::Null)?;
    refuses(controller, "AWSClusterControllerIdentity")?;

    cluster.act_as(&admitted)?;
    cluster.endpoint_appears_in(&account)?;
    cluster.delete_from(&account)?;
    admit_controller(json!({}))?;
    let key = keys["AccessKeyID"].text();
    acted_as(&calls, &[(BALANCING, key), ("route53", key)])
}

fn as_a_role(controller: &Value) -> Result<()> {
    let (account, key) = (Account::fresh(), own_key()?);
    let arn = account.create_role("tenant", &Account::of_the_lab()?.id, Some(EXTERNAL_ID))?;
    let right = json!({"externalID": EXTERNAL_ID, "allowedNamespaces": selecting("default")});
    let right = role("tenant", &arn, controller, right)?;
    let cluster = cluster("role", &account.public_zone("tenants")?, &right)?;
    cluster.apply_infrastructure()?;

    let calls = Calls::from_now()?;
    cluster.act_as(&role("tenant-guessing", &arn, controller, json!({"externalID": "guessed"}))?)?;
    cluster.apply_store()?;
    cluster.store.comes_to_say(condition::ENDPOINT_READY, &["=False AccessDenied", "tenant"])?;
    acted_as(&calls, &[("sts", &key)])?;

    cluster.act_as(&right)?;
    cluster.endpoint_appears_in(&account)?;
    cluster.delete_from(&account)?;
    acted_as(&calls, &[("sts", &key), (BALANCING, &arn), ("route53", &arn)])
}

fn through_a_chain() -> Result<()> {
    let (home, hub, account) = (Account::fresh(), Account::fresh(), Account::fresh());
    let (user, keys) = home.create_user("operator")?;
    let first = hub.create_role("hub", &user, None)?;
    let last = account.create_role("spoke", &first, Some(EXTERNAL_ID))?;
    let identity = capa::static_identity("home", &keys, json!({}))?;
    let identity = role("hub", &first, &identity, json!({}))?;
    let identity = role("spoke", &last, &identity, json!({"externalID": EXTERNAL_ID}))?;

    let calls = Calls::from_now()?;
    let cluster = cluster("chain", &account.public_zone("spokes")?, &identity)?;
    cluster.apply()?;
    cluster.endpoint_appears_in(&account)?;
    cluster.delete_from(&account)?;
    acted_as(&calls, &[("sts", keys["AccessKeyID"].text()), ("sts", &first), (BALANCING, &last), ("route53", &last)])
}

fn with_a_private_zone_in_another_account(controller: &Value) -> Result<()> {
    let (account, names, lab_account) = (Account::fresh(), Account::fresh(), Account::of_the_lab()?);
    let workloads =
        role("workloads", &account.create_role("workloads", &lab_account.id, None)?, controller, json!({}))?;
    let dns = role("dns", &names.create_role("dns", &lab_account.id, None)?, controller, json!({}))?;
    let zone = names.private_zone("central")?;
    let route53 = |settings: Value| json!({"endpoint": {"dns": {"route53": settings}}});

    let calls = Calls::from_now()?;
    let cluster = cluster("apart", &zone, &workloads)?
        .merge("EtcdCluster", route53(json!({"identityRef": dns, "associateVPC": false})));
    cluster.apply()?;
    let vpc = cluster.infrastructure()?["spec"]["network"]["vpc"]["id"].text().to_owned();
    cluster.store.comes_to_say(condition::ENDPOINT_READY, &["=False", &zone.id, "associate"])?;
    ensure!(!zone.vpcs()?.contains(&vpc), "the zone was associated without leave");

    cluster.store.change(route53(json!({"associateVPC": true})))?;
    until("the zone is associated with the cluster's VPC, and no authorization is left", || {
        let (vpcs, authorizations) = (zone.vpcs()?, zone.authorizations()?);
        ensure!(vpcs.len() == 2 && vpcs.contains(&vpc) && authorizations.is_empty(), "{vpcs:?} {authorizations:?}");
        Ok(())
    })?;
    cluster.endpoint_appears_in(&account)?;
    until("the condition no longer asks for that", || {
        let message = cluster.store.says(condition::ENDPOINT_READY, &["NoHealthyTarget"])?;
        ensure!(!message.contains("associate"), "{message}");
        Ok(())
    })?;
    cluster.delete_from(&account)?;

    for call in calls.ours()?.iter().filter(|call| call.service != "sts") {
        // AWS wants these two from the VPC's owner.
        let is_about_the_vpc = ["AssociateVPCWithHostedZone", "ListHostedZonesByVPC"].contains(&call.action.as_str());
        let owner = if call.service == "route53" && !is_about_the_vpc { &names } else { &account };
        ensure!(call.account == owner.id, "made in the wrong account: {call:?}");
    }
    Ok(())
}
