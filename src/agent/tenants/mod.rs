//! The leader's agent counts each tenant's bytes, and posts in the store which tenants gateways must stop.

mod usage;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use etcd_client::{Client, EventType, GetOptions, WatchOptions};
use tokio::time::{interval, sleep};

use self::usage::Ledger;
use super::{
    Agent, Error, backup,
    etcd::{self, READ_TIMEOUT, within},
};
use crate::{
    changes::Pages,
    protocol::{Desired, FULL_TENANTS_KEY},
};

const INTERVAL: Duration = Duration::from_secs(1);
const TENANTS: &str = "/tenants/";

/// Each tenant's shard by its prefix, if this agent is to count them.
fn job(agent: &Agent) -> Option<BTreeMap<String, String>> {
    let desired = agent.desired().filter(|desired| desired.tenant_quota.is_some() && backup::leads(agent, desired))?;
    Some(desired.shards.tenants.iter().map(|(shard, tenant)| (tenant.prefix.clone(), shard.clone())).collect())
}

pub async fn keep_metering(agent: Arc<Agent>) {
    let _ = agent
        .desired
        .subscribe()
        .wait_for(|desired| desired.as_ref().is_some_and(|it| it.tenant_quota.is_some()))
        .await;
    loop {
        if let Some((tenants, desired)) = job(&agent).zip(agent.desired()) {
            let changed = async {
                while job(&agent).as_ref() == Some(&tenants) {
                    sleep(INTERVAL).await;
                }
            };
            tokio::select! {
                Err(error) = Box::pin(meter(&agent, &desired, &tenants)) => tracing::warn!(%error, "cannot count the tenants' bytes"),
                () = changed => continue,
            }
        }
        report(&agent, BTreeMap::new());
        sleep(INTERVAL).await;
    }
}

fn report(agent: &Agent, full: BTreeMap<String, String>) {
    agent.report.send_if_modified(|report| {
        let shards = report.shards.get_or_insert_default();
        std::mem::replace(&mut shards.full, full) != shards.full
    });
}

async fn is_compacted(client: &mut Client, revision: i64) -> bool {
    let read = within(READ_TIMEOUT, client.get(TENANTS, Some(GetOptions::new().with_revision(revision - 1)))).await;
    matches!(read, Err(Error::Etcd(cause)) if cause.contains("has been compacted"))
}

async fn meter(agent: &Agent, desired: &Desired, tenants: &BTreeMap<String, String>) -> Result<Infallible, Error> {
    let mut client = etcd::connect_locally(&desired.credentials).await?;
    let (mut ledger, mut pages) = (Ledger::new(tenants.keys().cloned()), Pages::new(&client, TENANTS.as_bytes(), 0));
    while let Some(page) = pages.next().await.map_err(etcd::error)? {
        page.iter().for_each(|pair| ledger.note(pair, false, None));
    }
    let mut revision = pages.revision().unwrap_or_default();
    let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1).with_prev_key().with_fragment();
    let mut watcher = client.watch_client().max_decoding_message_size(usize::MAX);
    let mut watch = within(READ_TIMEOUT, watcher.watch(TENANTS, Some(options))).await?;
    let stored = within(READ_TIMEOUT, client.get(FULL_TENANTS_KEY, None)).await?;
    let mut posted = stored.kvs().first().map(|pair| pair.value().to_vec()).unwrap_or_default();
    let quota = |desired: &Desired| desired.tenant_quota.unwrap_or(u64::MAX / 4);
    ledger.inherit(&String::from_utf8_lossy(&posted), quota(desired));
    let (mut rounds, mut may_post) = (interval(INTERVAL), true);
    loop {
        tokio::select! {
            answer = watch.message() => {
                let answer = answer.map_err(etcd::error)?.filter(|answer| !answer.canceled());
                for event in answer.ok_or_else(|| Error::Etcd("the watch has ended".into()))?.0.events {
                    let pair = event.kv.unwrap_or_default();
                    ledger.note(&pair, event.r#type == EventType::Delete as i32, event.prev_kv.as_ref());
                    revision = pair.mod_revision;
                }
            }
            _ = rounds.tick() => {
                may_post = true;
                ledger.end_round(revision);
                while let Some(oldest) = ledger.oldest_round() && is_compacted(&mut client, oldest).await {
                    ledger.forget_oldest_round();
                }
            }
        }
        let Some(desired) = agent.desired() else { continue };
        let used = agent.report.borrow().etcd.as_ref().map_or(0, |etcd| etcd.db_used_bytes);
        let full = ledger.full(quota(&desired), used * 100 / desired.order.process.quota_bytes.max(1));
        let text = full.keys().map(String::as_str).collect::<Vec<_>>().join("\n").into_bytes();
        if text != posted && may_post {
            // A full store refuses this, and the count must outlast that. A write that has failed may yet land.
            may_post = within(READ_TIMEOUT, client.put(FULL_TENANTS_KEY, text.clone(), None)).await.is_ok();
            posted = if may_post { text } else { b"?".into() };
        }
        report(agent, full.into_iter().map(|(prefix, cause)| (tenants[&prefix].clone(), cause)).collect());
    }
}
