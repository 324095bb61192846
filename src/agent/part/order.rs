//! The order in which objects come back.

use std::collections::BTreeSet;

use super::{
    Item,
    object::{Owner, Place, namespace_named},
};

/// Owners come before their dependents, or the garbage collector would delete those. Namespaces come last: until then no
/// controller can make an object of its own in the place of one that is still to come.
pub fn rounds(items: Vec<Item>) -> Vec<Vec<Item>> {
    let (namespaces, mut left): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| namespace_named(&item.key).is_some());
    let readable: BTreeSet<_> = left.iter().map(|item| item.object.uid.clone()).collect();
    let mut rounds = Vec::new();
    while !left.is_empty() {
        // An encrypted object shows only its name, and waits for all that could own it.
        let sealed = || left.iter().filter(|item| !item.object.is_readable);
        let names: BTreeSet<_> = sealed().filter_map(|item| Some(Place::of(&item.key)?.name)).collect();
        let uids: BTreeSet<_> = left.iter().map(|item| &item.object.uid).collect();
        let is_to_come = |Owner { uid, name, .. }: &Owner| match readable.contains(uid) {
            true => uids.contains(uid),
            false => names.contains(name.as_str()),
        };
        let is_free = |item: &Item| item.object.is_readable && !item.object.owners.iter().any(is_to_come);
        let mut ready: Vec<_> = left.iter().map(is_free).collect();
        if !ready.contains(&true) {
            let own_each_other = sealed().next().is_none();
            ready = left.iter().map(|item| own_each_other || !item.object.is_readable).collect();
        }
        let mut ready = ready.into_iter();
        rounds.push(left.extract_if(.., |_| ready.next() == Some(true)).collect());
    }
    rounds.extend(Some(namespaces).filter(|namespaces| !namespaces.is_empty()));
    rounds
}
