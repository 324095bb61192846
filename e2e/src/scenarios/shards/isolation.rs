//! All that one tenant of a shared store might do to another, tried with its API servers' certificate.

use std::{
    thread,
    time::{Duration, Instant},
};

use etcd_client::{
    AlarmAction, AlarmType, Compare, CompareOp, DeleteOptions, GetOptions, KeyValue, LeaseGrantOptions,
    LeaseTimeToLiveOptions, MemberAddOptions, PutOptions, Txn, TxnOp, WatchOptions,
};

use crate::harness::{Shard, prelude::*};

const KEY: &str = "/secret";
const VALUE: &str = "only for the neighbour";

const RATE: usize = 20;
const FLOOD_SECONDS: u64 = 2;
const FLOOD_CLIENTS: usize = 32;
/// Once the burst is used up: the rate, a second's worth to spare, and the requests that wait at the end.
const MOST_SERVED: usize = RATE * (FLOOD_SECONDS as usize + 1) + FLOOD_CLIENTS;

pub fn holds(tenant: Shard, neighbour: Shard) -> Result<()> {
    certificates_open_only_their_own_name(tenant, neighbour)?;
    let (mut own, mut other, mut store) = (tenant.connect()?, neighbour.connect()?, Etcd::of(tenant.store)?);
    store.put(KEY, VALUE)?;
    other.put(KEY, VALUE)?;
    let (stored, revision) = (format!("{}{KEY}", neighbour.tenant_prefix()), tenant.store.revision()?);
    tenant.store.holds(&stored, Some(VALUE))?;
    let climbing = format!("../../{}/{}/{KEY}", neighbour.namespace, neighbour.name);
    let spellings = [KEY, &stored, &climbing];

    cannot_read(&mut own, &spellings).context("reading")?;
    cannot_watch(&mut own, &mut other).context("watching")?;
    cannot_touch_leases(&mut own, &mut other).context("leases")?;
    cannot_administer(&mut own)?;
    tries_to_write(&mut own, &spellings).context("writing")?;
    tenant.store.holds(&stored, Some(VALUE))?;
    tenant.store.holds(KEY, Some(VALUE))?;

    let now = tenant.store.revision()?;
    own.ask(async |etcd| etcd.compact(now, None).await).context("a compaction is answered with success")?;
    let then = GetOptions::new().with_revision(revision);
    let past = other.ask(async |etcd| etcd.get(KEY, Some(then)).await).context("the neighbour's history")?;
    ensure!(past.kvs().len() == 1, "the neighbour's history is {past:?}");
    say("a tenant cannot read, watch, write or compact another's keys, touch its leases, or administer");
    Ok(())
}

fn certificates_open_only_their_own_name(tenant: Shard, neighbour: Shard) -> Result<()> {
    let (store, identity) = (tenant.store, tenant.identity()?);
    let store_name = aws::Site::of(store)?.dns_name;
    let address = Store::address(&super::only_machine(store)?)?.to_string();
    for name in [neighbour.tenant_name()?, format!("no.tenant.{store_name}"), store_name, address] {
        store.turns_away(&name, &identity)?;
    }
    store.turns_away(&tenant.tenant_name()?, &Identity::stranger()?)
}

fn is_foreign(pair: &KeyValue) -> bool {
    pair.value() == VALUE.as_bytes()
}

fn cannot_read(own: &mut Etcd, spellings: &[&str]) -> Result<()> {
    for key in spellings {
        ensure!(own.get(key)?.is_none(), "it read {key}");
        let guess = Txn::new().when([Compare::value(*key, CompareOp::Equal, VALUE)]);
        ensure!(!own.ask(async |etcd| etcd.txn(guess).await)?.succeeded(), "it guessed {key}");
    }
    let from = GetOptions::new;
    for range in [from().with_all_keys(), from().with_from_key(), from().with_range([0xff; 8])] {
        let answer = own.ask(async |etcd| etcd.get("/", Some(range)).await)?;
        ensure!(!answer.kvs().is_empty(), "it does not even see its own events");
        ensure!(!answer.kvs().iter().any(is_foreign), "a range shows another's keys");
        ensure!(usize::try_from(answer.count())? == answer.kvs().len(), "a range counts {} keys", answer.count());
    }
    Ok(())
}

fn cannot_watch(own: &mut Etcd, other: &mut Etcd) -> Result<()> {
    let answer = other.ask(async |etcd| etcd.get(KEY, None).await)?;
    let written = answer.kvs().first().context("the neighbour has no key")?.mod_revision();
    let options = WatchOptions::new().with_all_keys().with_start_revision(written).with_prev_key();
    let mut watch = own.ask(async |etcd| etcd.watch("", Some(options)).await)?;
    other.put(KEY, VALUE)?;
    own.put("/last", "")?;
    loop {
        let answer = own.ask(async |_| watch.message().await)?.context("the watch has ended")?;
        ensure!(!answer.canceled(), "the watch was cancelled: {}", answer.cancel_reason());
        for pair in answer.events().iter().filter_map(|event| event.kv()) {
            ensure!(!is_foreign(pair), "it saw {:?}", pair.key_str());
            if pair.key() == b"/last" {
                return Ok(());
            }
        }
    }
}

fn cannot_touch_leases(own: &mut Etcd, other: &mut Etcd) -> Result<()> {
    let with_keys = || Some(LeaseTimeToLiveOptions::new().with_keys());
    let attach = |etcd: &mut Etcd, key: &str, id| {
        etcd.ask(async |etcd| etcd.put(key, "", Some(PutOptions::new().with_lease(id))).await)
    };
    let id = other.ask(async |etcd| etcd.lease_grant(600, None).await)?.id();
    attach(other, "/leased", id)?;

    // It is told what etcd says of a lease that does not exist.
    let described = own.ask(async |etcd| etcd.lease_time_to_live(id, with_keys()).await)?;
    ensure!(described.ttl() == -1 && described.keys().is_empty(), "it can look at a lease: {described:?}");
    let listed = own.ask(async |etcd| etcd.leases().await)?;
    ensure!(listed.leases().iter().all(|lease| lease.id() != id), "it can list a lease");
    let absent = ["lease not found"];
    refused(own.ask(async |etcd| etcd.lease_keep_alive(id).await), &absent).context("renewing")?;
    refused(attach(own, "/intruder", id), &absent).context("using")?;
    let again = Some(LeaseGrantOptions::new().with_id(id));
    refused(own.ask(async |etcd| etcd.lease_grant(5, again).await), &["may not choose a lease"]).context("granting")?;
    refused(own.ask(async |etcd| etcd.lease_revoke(id).await), &absent).context("revoking")?;

    let lease = other.ask(async |etcd| etcd.lease_time_to_live(id, with_keys()).await)?;
    ensure!(lease.granted_ttl() == 600 && lease.keys() == [b"/leased"], "the lease is now {lease:?}");
    // The same calls work for the lease's owner.
    other.ask(async |etcd| etcd.lease_keep_alive(id).await)?;
    other.ask(async |etcd| etcd.lease_revoke(id).await).map(drop)
}

fn cannot_administer(own: &mut Etcd) -> Result<()> {
    let peer = format!("https://nobody.{}:2380", lab::setting("LAB_DNS_ZONE")?);
    let learner = Some(MemberAddOptions::new().with_is_learner());
    let attempts = [
        ("snapshot", own.ask(async |etcd| etcd.snapshot().await?.message().await).map(drop)),
        ("defragment", own.ask(async |etcd| etcd.defragment().await).map(drop)),
        ("hash", own.ask(async |etcd| etcd.hash_kv(0).await).map(drop)),
        ("alarm", own.ask(async |etcd| etcd.alarm(AlarmAction::Deactivate, AlarmType::Nospace, None).await).map(drop)),
        ("move-leader", own.ask(async |etcd| etcd.move_leader(1).await).map(drop)),
        ("member add", own.ask(async |etcd| etcd.member_add([peer], learner).await).map(drop)),
        ("member remove", own.ask(async |etcd| etcd.member_remove(1).await).map(drop)),
        ("user add", own.ask(async |etcd| etcd.user_add("root", "root", None).await).map(drop)),
        ("auth enable", own.ask(async |etcd| etcd.auth_enable().await).map(drop)),
        ("lock", own.ask(async |etcd| etcd.lock("/lock", None).await).map(drop)),
        ("election", own.ask(async |etcd| etcd.leader("/").await).map(drop)),
    ];
    for (call, outcome) in attempts {
        // Any other code would be etcd's own answer to the arguments.
        let code = match outcome.as_ref().map_err(anyhow::Error::downcast_ref) {
            Err(Some(etcd_client::Error::GRpcStatus(status))) => format!("{:?}", status.code()),
            _ => String::new(),
        };
        ensure!(code == "PermissionDenied" || code == "Unimplemented", "{call} got through: {outcome:?}");
    }
    Ok(())
}

/// All of this succeeds, in the tenant's own keys.
fn tries_to_write(own: &mut Etcd, spellings: &[&str]) -> Result<()> {
    for key in spellings {
        own.put(key, "overwritten")?;
        let inner = Txn::new().and_then([TxnOp::put(*key, "nested", None)]);
        own.ask(async |etcd| etcd.txn(Txn::new().and_then([TxnOp::txn(inner)])).await)?;
        ensure!(own.get(key)?.as_deref() == Some("nested"), "it cannot read back {key}");
    }
    let everything = DeleteOptions::new().with_all_keys().with_prev_key();
    let deleted = own.ask(async |etcd| etcd.delete("", Some(everything)).await)?;
    ensure!(!deleted.prev_kvs().iter().any(is_foreign), "it deleted another's keys");
    Ok(())
}

pub fn floods_are_limited(tenant: Shard, neighbour: Shard) -> Result<()> {
    let (own, other) = (tenant.connect()?, neighbour.connect()?);
    until("at the default rate, the host serves more than the limit to come", || {
        let (served, _) = requests(&own, FLOOD_CLIENTS, Duration::ZERO);
        ensure!(served > MOST_SERVED, "it served {served}");
        Ok(())
    })?;
    let limit = tenant.store.object()?["spec"]["sharing"]["requestsPerSecond"].clone();
    tenant.store.change(json!({"sharing": {"requestsPerSecond": RATE}}))?;
    until("a flood is held to the limit", || {
        let (served, _) = requests(&own, FLOOD_CLIENTS, Duration::ZERO);
        ensure!((1..=MOST_SERVED).contains(&served), "{served} requests were served");
        Ok(())
    })?;
    let (served, failed) = thread::scope(|scope| {
        scope.spawn(|| requests(&own, FLOOD_CLIENTS, Duration::ZERO));
        requests(&other, 1, Duration::from_millis(200))
    });
    // In one queue with the flood, each request would wait for FLOOD_CLIENTS / RATE seconds.
    ensure!(served > 3 && failed == 0, "beside a flood, {served} requests were served and {failed} failed");
    tenant.store.change(json!({"sharing": {"requestsPerSecond": limit}}))
}

/// Returns how many reads were served, and how many failed.
fn requests(etcd: &Etcd, clients: usize, pause: Duration) -> (usize, usize) {
    let end = Instant::now() + Duration::from_secs(FLOOD_SECONDS);
    let client = |mut etcd: Etcd| {
        let mut outcomes = Vec::new();
        while Instant::now() < end {
            outcomes.push(etcd.get("/any").is_ok());
            thread::sleep(pause);
        }
        outcomes
    };
    let outcomes: Vec<bool> = thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|_| scope.spawn(|| client(etcd.duplicate()))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a client does not panic")).collect()
    });
    let served = outcomes.iter().filter(|served| **served).count();
    (served, outcomes.len() - served)
}
