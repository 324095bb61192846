//! Which resource a key belongs to, and which one a shard would help with.

use std::collections::BTreeMap;

use crate::controller::Resource;

/// A resource with less of the store's bytes and of its writes is not worth a shard.
const WORTH_PERCENT: u64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub bytes: u64,
    pub keys: u64,
    pub writes: u64,
}

/// As an EtcdShard names it. Any other key stands under its first part, and a tenant's under its EtcdShard.
pub fn name(key: &[u8], root: &str) -> String {
    let key = String::from_utf8_lossy(key);
    let first = |count: usize| key.split_inclusive('/').take(count).collect::<String>();
    match key.strip_prefix(root).and_then(|rest| rest.strip_prefix('/')) {
        Some(place) => {
            Resource::stored_at(place).map_or_else(|| first(root.matches('/').count() + 2), |it| it.to_string())
        }
        None if key.starts_with("/tenants/") => first(4),
        None => first(2),
    }
}

/// The one that has the largest share of the bytes or of the writes, and can move.
pub fn worst(loads: &BTreeMap<String, Load>) -> Option<&String> {
    let share = |of: fn(&Load) -> u64, load: &Load| 100 * of(load) / loads.values().map(of).sum::<u64>().max(1);
    let movable =
        loads.iter().filter(|(name, _)| !name.contains('/') && Resource::parse(name).is_ok_and(|it| it.may_be_down()));
    let shares =
        movable.map(|(name, load)| (share(|load| load.bytes, load).max(share(|load| load.writes, load)), name));
    shares.max().filter(|(percent, _)| *percent >= WORTH_PERCENT).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_counted_under_the_names_that_a_shard_takes() {
        for (key, wanted) in [
            ("/registry/events/shop/a", "events"),
            ("/registry/minions/a", "nodes"),
            ("/registry/services/endpoints/shop/a", "endpoints"),
            ("/registry/leases/shop/a", "leases.coordination.k8s.io"),
            ("/registry/wgpolicyk8s.io/policyreports/shop/a", "policyreports.wgpolicyk8s.io"),
            ("/registry/masterleases/10.0.0.1", "/registry/masterleases/"),
            ("/registry/apiregistration.k8s.io/apiservices/v1.", "/registry/apiregistration.k8s.io/"),
            ("/tenants/team/events/registry/events/a/b", "/tenants/team/events/"),
            ("compact_rev_key", "compact_rev_key"),
        ] {
            assert_eq!(name(key.as_bytes(), "/registry"), wanted);
        }
    }

    #[test]
    fn a_shard_is_advised_for_what_is_large_or_busy_and_never_for_what_a_cluster_cannot_do_without() {
        let advice = |rows: &[(&str, u64, u64)]| {
            let loads =
                rows.iter().map(|&(name, bytes, writes)| (name.into(), Load { bytes, keys: 1, writes })).collect();
            worst(&loads).cloned().unwrap_or_default()
        };
        assert_eq!(advice(&[("pods", 60, 1), ("events", 10, 9), ("reports.a.io", 30, 0)]), "events");
        assert_eq!(advice(&[("pods", 60, 9), ("events", 10, 1), ("reports.a.io", 30, 0)]), "reports.a.io");
        assert_eq!(advice(&[("pods", 90, 9), ("events", 10, 1), ("/other.io/", 90, 0)]), "");
    }
}
