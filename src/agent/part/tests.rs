use serde_json::json;

use super::*;

fn item(key: &str, value: &[u8]) -> Item {
    let key = format!("/registry/{key}").into_bytes();
    Item { object: Object::read(&key, value), key, at: 0, bytes: 0, is_named: false }
}

/// An object's UID is its name.
fn owned(key: &str, owners: &[&str]) -> Item {
    let owners: Vec<_> =
        owners.iter().map(|name| json!({"name": name, "uid": name, "apiVersion": "a.io/v1"})).collect();
    let metadata = json!({"uid": key.rsplit('/').next(), "ownerReferences": owners});
    item(key, json!({"apiVersion": "v1", "metadata": metadata}).to_string().as_bytes())
}

#[test]
fn a_namespace_is_its_own_object_and_those_in_it_and_none_that_only_shares_its_name() {
    let only = Only { namespaces: vec!["shop".into()], ..Only::default() };
    let is_selected = |key: &&str| selects(&only, format!("/registry/{key}").as_bytes());
    let inside = ["namespaces/shop", "pods/shop/a", "services/specs/shop/a", "a.io/widgets/shop/a"];
    assert!(inside.iter().all(is_selected));
    let outside =
        ["namespaces/shop2", "pods/shop2/a", "pods/b/shop", "clusterroles/shop", "a.io/shop/a", "a.io/widgets/shop"];
    assert_eq!(outside.iter().find(|key| is_selected(key)), None);
}

#[test]
fn owners_come_before_dependents_even_if_encrypted_and_the_namespace_last() {
    let items = vec![
        owned("namespaces/n", &[]),
        owned("pods/n/pod", &["set", "node"]),
        owned("configmaps/n/of-secret", &["secret"]),
        item("secrets/n/secret", b"k8s:enc:aescbc:v1:key1:\xff:"),
        owned("replicasets/n/set", &["deployment"]),
        owned("deployments/n/deployment", &[]),
        owned("configmaps/n/hen", &["egg"]),
        owned("configmaps/n/egg", &["hen"]),
    ];
    assert_eq!(items[3].object.seal.as_deref(), Some("k8s:enc:aescbc:v1:key1"));
    let names =
        |round: &Vec<Item>| round.iter().map(|item| Place::of(&item.key).unwrap().name).collect::<Vec<_>>().join(" ");
    let rounds: Vec<_> = order::rounds(items).iter().map(names).collect();
    assert_eq!(rounds, ["deployment", "set", "pod", "secret", "of-secret", "hen egg", "n"]);
}

#[test]
fn what_is_in_a_shard_or_is_owned_from_one_is_refused_unless_it_is_named() {
    let check = |item: Item| {
        let held = Held { items: vec![item], ..Held::default() };
        hazards::shards(&held, &["/registry/a.io/widgets".into()]).map_err(|failure| failure.cause)
    };
    assert!(check(owned("a.io/widgets/n/w", &[])).unwrap_err().contains("is in a shard now"));
    assert!(check(owned("secrets/n/s", &["w"])).unwrap_err().contains("is owned by w of a.io/v1"));
    assert_eq!(check(Item { is_named: true, ..owned("secrets/n/s", &["w"]) }), Ok(()));
    assert_eq!(check(owned("a.io/widgets2/n/w", &[])), Ok(()));
}
