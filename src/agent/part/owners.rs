//! Objects whose owners are gone for good. The garbage collector would delete them at once, so they do not count as back.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use etcd_client::Client;

use super::{
    Item,
    hazards::live,
    object::{Object, Place},
};
use crate::{agent::Failure, changes::Replay};

/// By UID, the key that each owner had. One that was encrypted, or in another store, is not among them.
pub fn locate(replay: &Replay, items: &[Item]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let wanted: BTreeMap<_, _> =
        items.iter().flat_map(|item| &item.object.owners).map(|o| (&o.uid, o.name.as_str())).collect();
    let among_items = items.iter().filter(|item| wanted.contains_key(&item.object.uid));
    let mut keys: BTreeMap<_, _> = among_items.map(|item| (item.object.uid.clone(), item.key.clone())).collect();
    let names: BTreeSet<_> =
        wanted.iter().filter(|(uid, _)| !keys.contains_key(**uid)).map(|(_, name)| *name).collect();
    if !names.is_empty() {
        replay.each_key(
            |key| Place::of(key).is_some_and(|place| names.contains(place.name)),
            |change| {
                let uid = Object::read(&change.pair.key, &change.pair.value).uid;
                keys.extend(wanted.contains_key(&uid).then_some((uid, change.pair.key)));
                Ok(())
            },
        )?;
    }
    Ok(keys)
}

/// Takes them out of the items that are missing, and returns their keys.
pub async fn leave_out_orphans(
    items: &mut Vec<Item>,
    owners: &BTreeMap<String, Vec<u8>>,
    client: &Client,
) -> Result<Vec<Vec<u8>>, Failure> {
    let (coming, mut gone): (BTreeSet<_>, BTreeSet<_>) =
        (items.iter().map(|item| &item.object.uid).collect(), <_>::default());
    for (uid, key) in owners.iter().filter(|(uid, _)| !coming.contains(uid)) {
        let now = live(client, key).await?.map(|value| Object::read(key, &value));
        gone.extend(now.is_none_or(|now| now.is_readable && now.uid != *uid).then(|| uid.clone()));
    }
    let mut keys = Vec::new();
    loop {
        let is_orphan = |item: &mut Item| {
            !item.object.owners.is_empty() && item.object.owners.iter().all(|owner| gone.contains(&owner.uid))
        };
        let orphans: Vec<_> = items.extract_if(.., is_orphan).collect();
        if orphans.is_empty() {
            return Ok(keys);
        }
        for Item { key, object, .. } in orphans {
            keys.push(key);
            gone.insert(object.uid);
        }
    }
}
