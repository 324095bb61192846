use axum::{
    Router,
    http::{StatusCode, Uri},
};
use serde_json::json;
use tokio::net::TcpListener;

use super::*;

const ROLE: &str = "AWSClusterRoleIdentity";
const STATIC: &str = "AWSClusterStaticIdentity";
const CONTROLLER: &str = "AWSClusterControllerIdentity";

/// Reads an identity for namespace `team`, from an API server with these specs by plural and name.
async fn read(kind: &str, name: &str, specs: Value) -> Result<AwsChain, String> {
    let answer = move |uri: Uri| {
        let key = uri.path().trim_start_matches("/apis/infrastructure.cluster.x-k8s.io/v1beta2/awscluster");
        std::future::ready(match specs.get(key) {
            Some(spec) => (StatusCode::OK, json!({"metadata": {}, "spec": spec}).to_string()),
            None if key == "/api/v1/namespaces/team" => {
                (StatusCode::OK, json!({"metadata": {"labels": {"tier": "gold"}}}).to_string())
            }
            None => (StatusCode::NOT_FOUND, "404 page not found".to_owned()),
        })
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    tokio::spawn(async move { axum::serve(listener, Router::new().fallback(answer)).await.unwrap() });
    let identity = aws_identity_ref(&json!({"kind": kind, "name": name}), "the test").unwrap().unwrap();
    AwsChain::read(&Client::try_from(config).unwrap(), "team", &identity).await.map_err(|error| error.to_string())
}

fn chain() -> Value {
    json!({
        "roleidentities/tenant": {
            "allowedNamespaces": {}, "roleARN": "arn:tenant", "externalID": "x", "sessionName": "s",
            "durationSeconds": 900, "inlinePolicy": "{}", "policyARNs": ["arn:policy"],
            "sourceIdentityRef": {"kind": ROLE, "name": "hub"},
        },
        "roleidentities/hub": {
            "allowedNamespaces": {}, "roleARN": "arn:hub", "externalID": "",
            "sourceIdentityRef": {"kind": STATIC, "name": "hub"},
        },
        "staticidentities/hub": {"allowedNamespaces": {}, "secretRef": "keys"},
    })
}

#[tokio::test]
async fn a_chain_is_read_from_its_first_keys_to_its_last_role() {
    let tenant = AwsRole {
        arn: "arn:tenant".into(),
        external_id: Some("x".into()),
        session_name: Some("s".into()),
        duration_seconds: Some(900),
        inline_policy: Some("{}".into()),
        policy_arns: vec!["arn:policy".into()],
    };
    let roles = vec![AwsRole { arn: "arn:hub".into(), ..AwsRole::default() }, tenant];
    assert_eq!(read(ROLE, "tenant", chain()).await, Ok(AwsChain { secret: Some("keys".into()), roles }));
}

#[tokio::test]
async fn a_broken_link_is_named() {
    let source = |kind, name| ("roleidentities/hub", "sourceIdentityRef", json!({"kind": kind, "name": name}));
    for ((object, field, value), words) in [
        (("roleidentities/hub", "allowedNamespaces", Value::Null), "AWSClusterRoleIdentity hub may not be used"),
        (("staticidentities/hub", "allowedNamespaces", Value::Null), "AWSClusterStaticIdentity hub may not be used"),
        (("staticidentities/hub", "secretRef", json!("")), "AWSClusterStaticIdentity hub has no secretRef"),
        (("roleidentities/hub", "roleARN", json!("")), "AWSClusterRoleIdentity hub has no roleARN"),
        (source(ROLE, "tenant"), "AWSClusterRoleIdentity tenant is its own source"),
        (source(STATIC, "gone"), "AWSClusterStaticIdentity gone does not exist"),
        (source(CONTROLLER, "default"), "AWSClusterControllerIdentity default does not exist"),
        (source(CONTROLLER, "other"), "is named default"),
        (source("Unknown", "x"), "AWSClusterRoleIdentity hub names an identity that cannot be used"),
    ] {
        let mut specs = chain();
        specs[object][field] = value;
        let message = read(ROLE, "tenant", specs).await.unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn namespaces_are_admitted_as_capa_admits_them() {
    let expression = |operator: &str, values: &[&str]| json!({"selector": {"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]}});
    let (refused, malformed) = (Some("may not be used from namespace team"), Some("malformed"));
    for (allowed, refusal) in [
        (Value::Null, refused),
        (json!({}), None),
        (json!({"list": null, "selector": {}}), None),
        (json!({"list": []}), refused),
        (json!({"list": ["team"]}), None),
        (json!({"list": ["other"], "selector": {}}), refused),
        (json!({"selector": {"matchLabels": {}}}), refused),
        (json!({"list": ["other"], "selector": {"matchLabels": {"tier": "gold"}}}), None),
        (json!({"selector": {"matchLabels": {"tier": "gold", "zone": "a"}}}), refused),
        (expression("In", &["gold"]), None),
        (expression("NotIn", &["gold"]), refused),
        (expression("NotIn", &[]), malformed),
        (expression("Near", &[]), malformed),
    ] {
        let specs = json!({"controlleridentities/default": {"allowedNamespaces": allowed}});
        match (read(CONTROLLER, "default", specs).await, refusal) {
            (Ok(chain), None) => assert_eq!(chain, AwsChain::default()),
            (Err(message), Some(words)) if message.contains(words) => {}
            (result, _) => panic!("{allowed} gave {result:?}"),
        }
    }
}
