//! What would undo objects that come back, or harm the cluster that they come back to. Each is a refusal.

use std::collections::{BTreeMap, BTreeSet};

use etcd_client::Client;
use serde_json::Value;

use super::{
    CALL_TIMEOUT, Held, Item, Target,
    object::{DEFINITIONS, NAMESPACES, Object, Place, SERVICES, namespace_named, seal},
};
use crate::{
    agent::{
        Failure,
        etcd::{self, within},
    },
    changes::{Pages, Pair},
};

const SECRETS: &str = "/registry/secrets/";

fn refuse(cause: String) -> Result<(), Failure> {
    Err(Failure::permanent(format!("{cause}. Nothing was brought back")))
}

fn shown(key: &[u8]) -> String {
    key.escape_ascii().to_string()
}

fn places(held: &Held) -> impl Iterator<Item = (&Item, Place<'_>)> {
    held.items.iter().filter_map(|item| Some((item, Place::of(&item.key)?)))
}

pub async fn live(client: &Client, key: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
    Ok(within(CALL_TIMEOUT, client.kv_client().get(key, None)).await?.kvs().first().map(|pair| pair.value().to_vec()))
}

/// The first thing that `look` finds among the live keys with a prefix.
async fn search<T>(
    client: &Client,
    prefix: &str,
    mut look: impl FnMut(&Pair) -> Option<T>,
) -> Result<Option<T>, Failure> {
    let mut pages = Pages::new(client, prefix.as_bytes(), 0);
    while let Some(page) = pages.next().await.map_err(etcd::error)? {
        if let Some(found) = page.iter().find_map(&mut look) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

pub async fn check(held: &Held, Target { client, routed, quota_bytes }: &Target<'_>) -> Result<(), Failure> {
    room(held.items.iter().map(|item| (item.key.len() + item.bytes) as u64).sum(), client, *quota_bytes).await?;
    shards(held, routed)?;
    namespaces(held, client).await?;
    definitions(held, client).await?;
    services(held, client).await?;
    encryption(held, client).await
}

/// A store that is full refuses every write. Half again is for pages that are not full, and a tenth stays for others.
pub async fn room(bytes: u64, client: &Client, quota: u64) -> Result<(), Failure> {
    let used = within(CALL_TIMEOUT, client.clone().status()).await?.raft_used_db_size().unsigned_abs();
    let needed = bytes * 3 / 2;
    if needed > 0 && used + needed > quota / 10 * 9 {
        let [used, needed, quota] = [used, needed, quota].map(|bytes| bytes.div_ceil(1 << 20));
        return refuse(format!(
            "it needs {needed} MiB, and the store has used {used} of its {quota}; raise spec.etcd.quota"
        ));
    }
    Ok(())
}

pub fn shards(held: &Held, routed: &[String]) -> Result<(), Failure> {
    for (item, place) in places(held) {
        let key = shown(&item.key);
        if routed.iter().any(|route| place.resource() == format!("{route}/")) {
            return refuse(format!(
                "{key} is of a resource that is in a shard now, so no API server would see it here"
            ));
        }
        let group = |version: &str| Some(format!("/registry/{}/", version.split_once('/')?.0));
        let is_routed =
            |version: &str| group(version).is_some_and(|group| routed.iter().any(|route| route.starts_with(&group)));
        if let Some(owner) = item.object.owners.iter().find(|owner| is_routed(&owner.api_version) && !item.is_named) {
            return refuse(format!(
                "{key} is owned by {} of {}, which may be in a shard, and would be deleted again without it; bring back \
                 the shard's objects first, and then name this key in prefixes too",
                owner.name, owner.api_version
            ));
        }
    }
    Ok(())
}

async fn namespaces(held: &Held, client: &Client) -> Result<(), Failure> {
    let coming: BTreeMap<_, _> =
        held.items.iter().filter_map(|item| Some((namespace_named(&item.key)?, &item.object))).collect();
    let used: BTreeSet<_> =
        places(held).filter_map(|(_, place)| place.namespace).chain(coming.keys().copied()).collect();
    for name in used.into_iter().filter(|_| held.has_namespaces) {
        let now = live(client, format!("{NAMESPACES}{name}").as_bytes()).await?.map(|value| Object::read(b"", &value));
        let cause = match now.as_ref().or(coming.get(name).copied()) {
            None => "does not exist; name it in namespaces, or create it",
            Some(object) if !object.is_readable => "is encrypted at rest, so nothing shows whether it is being deleted",
            Some(object) if !object.is_deleting => continue,
            Some(_) if now.is_some() => "is still terminating, and would delete it all again; wait until it is gone",
            Some(_) => "was already being deleted at that point; choose an earlier one",
        };
        return refuse(format!("namespace {name} {cause}"));
    }
    Ok(())
}

/// One stored object of a version that its CRD lacks breaks every list of that resource.
async fn definitions(held: &Held, client: &Client) -> Result<(), Failure> {
    let stored = places(held).filter_map(|(item, place)| {
        let key = format!("{DEFINITIONS}{}.{}", place.plural, place.group?);
        held.definitions.contains(key.as_bytes()).then(|| (key, item.object.api_version.rsplit('/').next()))
    });
    for (key, version) in stored.collect::<BTreeSet<_>>() {
        let name = &key[DEFINITIONS.len()..];
        match live(client, key.as_bytes()).await?.map(|json| serde_json::from_slice::<Value>(&json).unwrap_or_default())
        {
            None if held.items.iter().any(|item| item.key == key.as_bytes() && !item.object.is_deleting) => {}
            None => return refuse(format!("the CRD {name} is gone; install it, or add the prefix {key}")),
            Some(crd) if crd["metadata"]["deletionTimestamp"].is_string() => {
                return refuse(format!("the CRD {name} is being deleted, and would delete its objects again"));
            }
            Some(crd) => {
                let versions = crd["spec"]["versions"].as_array();
                let lacks = |version: &&str| versions.is_some_and(|all| all.iter().all(|one| one["name"] != *version));
                if let Some(version) = version.filter(|version| !version.is_empty()).filter(lacks) {
                    return refuse(format!(
                        "the CRD {name} no longer has version {version}, in which its objects were stored"
                    ));
                }
            }
        }
    }
    Ok(())
}

async fn services(held: &Held, client: &Client) -> Result<(), Failure> {
    let coming: Vec<_> = held.items.iter().filter(|item| item.key.starts_with(SERVICES.as_bytes())).collect();
    let claims: BTreeMap<_, _> = coming
        .iter()
        .flat_map(|item| item.object.claims.iter().map(|claim| (claim.as_str(), item.key.as_slice())))
        .collect();
    let name = |key: &[u8]| shown(&key[SERVICES.len()..]);
    let sealed =
        |key: &[u8]| format!("Service {} is encrypted at rest, so nothing shows whose its address is", name(key));
    if let Some(item) = coming.iter().find(|item| !item.object.is_readable) {
        return refuse(sealed(&item.key));
    }
    if claims.is_empty() {
        return Ok(());
    }
    let clash = |pair: &Pair| {
        let other = Object::read(&pair.key, &pair.value);
        let taken = other.claims.iter().find_map(|claim| claims.get_key_value(claim.as_str()));
        let taken = taken.filter(|(_, key)| **key != pair.key).map(|(claim, key)| {
            let (ours, theirs) = (name(key), name(&pair.key));
            format!(
                "{claim} of Service {ours} has since been given to Service {theirs}; make one of them anew with another"
            )
        });
        taken.or_else(|| (!other.is_readable).then(|| sealed(&pair.key)))
    };
    search(client, SERVICES, clash).await?.map_or(Ok(()), refuse)
}

/// One object that the API server cannot decrypt breaks every list of its resource. Its keys are out of our sight, so
/// the proof that it still has one is a live object under the same.
async fn encryption(held: &Held, client: &Client) -> Result<(), Failure> {
    let used: BTreeSet<_> = places(held).map(|(item, place)| (place.resource(), item.object.seal.clone())).collect();
    for (resource, ours) in used {
        let mut is_empty = true;
        let is_same = |pair: &Pair| (seal(&pair.value) == ours).then_some(());
        let look = |pair: &Pair| {
            is_empty = false;
            is_same(pair)
        };
        let is_known = search(client, &resource, look).await?.is_some()
            || (is_empty && (ours.is_none() || search(client, SECRETS, is_same).await?.is_some()));
        if !is_known {
            let how = ours.map_or("not encrypted".into(), |seal| format!("encrypted as {}", seal.escape_debug()));
            return refuse(format!(
                "objects under {resource} were {how}, and no live one is, so the API server may be unable to read them; \
                 have it write one that way first"
            ));
        }
    }
    Ok(())
}
