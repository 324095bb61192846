//! Reporting on the orders for shards, and deleting the keys of tenants that have left.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use etcd_client::{Client, DeleteOptions, GetOptions, KvClient};
use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::{
    Agent, Error, backup,
    etcd::{self, READ_TIMEOUT, within},
    gateway,
};
use crate::protocol::{Desired, Shards, ShardsReport};

const INTERVAL: Duration = Duration::from_secs(1);
/// While the gateway has yet to take up new orders.
const EAGER_INTERVAL: Duration = Duration::from_millis(250);
const READS_AT_ONCE: usize = 16;
/// Each batch is one Raft entry, which holds up every other write while it is applied.
const BATCH_KEYS: i64 = 1000;
const BATCHES_IN_A_ROUND: usize = 10;
const DELETE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn keep_reporting(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    loop {
        let desired = documents.borrow_and_update().clone();
        let work = async {
            if let Some(desired) = desired {
                // Boxed, so that a store without shards does not keep the room for it.
                Box::pin(follow(&agent, &desired)).await;
            }
            std::future::pending::<()>().await;
        };
        // A purge must not go on under orders that have withdrawn it.
        tokio::select! { biased; _ = documents.changed() => {}, () = work => {} }
    }
}

/// Returns if the report cannot change before the document does.
async fn follow(agent: &Agent, desired: &Desired) {
    let (orders, has_gateway) = (&desired.shards, desired.order.process.gateway);
    let digest = orders.digest();
    let (mut client, mut found) = (None, BTreeMap::new());
    loop {
        // Asked first, so that the census is newer than the last write that the orders forbid.
        let gateway = if has_gateway { gateway::orders_in_force().await } else { None };
        let in_force = gateway.as_ref() == Some(&digest);
        let purging = in_force && !orders.purge.is_empty() && backup::leads(agent, desired);
        if client.is_none() && desired.order.permit.is_some() && (purging || !orders.census.is_empty()) {
            client = etcd::connect_locally(&desired.credentials).await.ok();
        }
        if let Some(client) = &client {
            if purging && let Err(error) = purge(client.kv_client(), orders).await {
                tracing::warn!(%error, "cannot delete the keys of a tenant that has left");
            }
            found = census(client, orders, &found).await;
        }
        let census = found.iter().map(|(key, example)| (key.clone(), example.is_some())).collect();
        let is_behind = gateway.is_some() && !in_force;
        let gateway_protocol = if gateway.is_some() { Some(gateway::protocol().await) } else { None };
        agent.report.send_if_modified(|report| {
            let earlier = report.shards.take().unwrap_or_default();
            let shards = ShardsReport { gateway, gateway_protocol, counted: digest.clone(), census, ..earlier.clone() };
            *report.shards.insert(shards) != earlier
        });
        if !has_gateway && orders.census.is_empty() {
            return;
        }
        sleep(if is_behind { EAGER_INTERVAL } else { INTERVAL }).await;
    }
}

/// For each key or prefix that could be read, a key that shows that it exists.
type Found = BTreeMap<String, Option<Vec<u8>>>;

async fn census(client: &Client, orders: &Shards, earlier: &Found) -> Found {
    let reads = orders.census.iter().map(|key| {
        let (key, example, client) = (key.clone(), earlier.get(key).cloned().flatten(), client.kv_client());
        async move { look_for(client, &key, example).await.ok().map(|example| (key, example)) }
    });
    let found: Vec<_> = stream::iter(reads.collect::<Vec<_>>()).buffer_unordered(READS_AT_ONCE).collect().await;
    found.into_iter().flatten().collect()
}

/// etcd and kine count all keys of a range whatever its limit, so a key that was there comes first.
async fn look_for(mut client: KvClient, key: &str, example: Option<Vec<u8>>) -> Result<Option<Vec<u8>>, Error> {
    let exact = GetOptions::new().with_keys_only().with_limit(1);
    let wanted = if key.ends_with('/') { exact.clone().with_prefix() } else { exact.clone() };
    for (key, options) in example.map(|example| (example, exact)).into_iter().chain([(key.into(), wanted)]) {
        if let Some(first) = within(READ_TIMEOUT, client.get(key, Some(options))).await?.kvs().first() {
            return Ok(Some(first.key().to_vec()));
        }
    }
    Ok(None)
}

fn may_purge(prefix: &str, orders: &Shards) -> bool {
    let overlaps = |other: &str| other.starts_with(prefix) || prefix.starts_with(other);
    prefix.ends_with('/') && prefix != "/" && !orders.tenants.values().any(|tenant| overlaps(&tenant.prefix))
}

async fn purge(mut client: KvClient, orders: &Shards) -> Result<(), Error> {
    let mut batches = 0;
    for prefix in orders.purge.iter().filter(|prefix| may_purge(prefix, orders)) {
        while batches < BATCHES_IN_A_ROUND {
            let options = GetOptions::new().with_prefix().with_keys_only().with_limit(BATCH_KEYS);
            let batch = within(READ_TIMEOUT, client.get(prefix.as_str(), Some(options))).await?;
            let Some(last) = batch.kvs().last() else { break };
            let through_last = DeleteOptions::new().with_range([last.key(), &[0]].concat());
            within(DELETE_TIMEOUT, client.delete(prefix.as_str(), Some(through_last))).await?;
            batches += 1;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Tenant;

    #[test]
    fn only_a_whole_prefix_that_no_tenant_has_a_part_in_is_purged() {
        let tenant = Tenant { prefix: "/tenants/a/".into(), ..Tenant::default() };
        let orders = Shards { tenants: [("ns/a".into(), tenant)].into(), ..Shards::default() };
        assert!(may_purge("/tenants/ab/", &orders));
        for prefix in ["/tenants/", "/tenants/a/", "/tenants/a/x/"] {
            assert!(!may_purge(prefix, &orders), "{prefix}");
        }
        for prefix in ["", "/", "/tenants/b"] {
            assert!(!may_purge(prefix, &Shards::default()), "{prefix}");
        }
    }
}
