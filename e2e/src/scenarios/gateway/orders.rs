//! Where the gateway must differ from etcd: what it refuses, and how it follows its orders.

use anyhow::{Context, Result, ensure};
use capi_etcd::{gateway::ORDERS_PATH, protocol::Route};
use etcd_client::{
    Client, Compare, CompareOp, GetOptions, PutOptions, Txn, TxnOp, TxnOpResponse, WatchOptions, WatchStream,
};
use futures::future::{join_all, try_join_all};
use tokio::io::AsyncReadExt;

use super::{
    authority::Authority,
    rig::{Etcd, Gateway, MEMBER_NAME, Rig, soon},
    transcript::failure,
};
use crate::harness::{refused, say};

const ROUTED_KEY: &str = "/registry/example.com/reports";
const MAIN_KEY: &str = "/registry/pods/one";
/// What a stream says when its connection is closed under it.
const CUT: &str = "error reading a body from connection";

fn fails<T>(attempt: Result<T, etcd_client::Error>, words: &[&str]) -> Result<()> {
    refused(attempt.map_err(|error| anyhow::anyhow!(failure(error))), words)
}

async fn watch(client: &mut Client, key: &str) -> Result<WatchStream> {
    let mut stream = client.watch(key, None).await?;
    ensure!(stream.message().await?.is_some_and(|answer| answer.created()), "no watch on {key}");
    Ok(stream)
}

async fn sees_a_put(stream: &mut WatchStream, client: &mut Client, key: &str) -> Result<()> {
    client.put(key, "seen", None).await?;
    ensure!(stream.message().await?.is_some_and(|answer| answer.events().len() == 1), "no event for {key}");
    Ok(())
}

pub async fn nothing_is_guessed_without_orders(rig: &Rig, gateway: &Gateway) -> Result<()> {
    let address = gateway.settings.listen;
    rig.ca.connect(address, MEMBER_NAME).await?.put(MAIN_KEY, "", None).await?;
    fails(rig.client(address).await?.put(ROUTED_KEY, "", None).await, &["Unavailable", "no readable orders"])?;
    refused(gateway.health(ORDERS_PATH).await, &["503", "orders are unreadable"])?;
    say("without orders, only the machines get through");
    Ok(())
}

pub async fn the_first_route_ends_what_was_passed_through(rig: &Rig, gateway: &mut Gateway, to: &Etcd) -> Result<()> {
    let address = gateway.settings.listen;
    let (mut client, mut agent) = (rig.client(address).await?, rig.ca.connect(address, MEMBER_NAME).await?);
    let (mut passed, mut agents) = (watch(&mut client, ROUTED_KEY).await?, watch(&mut agent, MAIN_KEY).await?);
    let mut route = Route { keys: [ROUTED_KEY.into()].into(), ..Route::default() };
    gateway.orders.routes.insert("reports".into(), route.clone());
    gateway.order().await?;
    fails(passed.message().await, &[CUT]).context("a connection that was passed through")?;
    sees_a_put(&mut agents, &mut agent, MAIN_KEY).await?;
    fails(rig.client(address).await?.put(ROUTED_KEY, "", None).await, &["Unavailable", "being routed"])?;
    // Nothing speaks TLS on the health port, so the first member is as good as dead.
    route.urls = [gateway.settings.health_listen, to.address].map(|address| format!("https://{address}")).into();
    gateway.orders.routes.insert("reports".into(), route);
    gateway.order().await?;
    say("the first route ends the connections that it could not see into");
    Ok(())
}

pub async fn a_tenant_has_no_say_over_the_store(gateway: &Gateway, ca: &Authority, other: &Authority) -> Result<()> {
    let address = gateway.settings.listen;
    let mut tenant = ca.connect(address, "a.test").await?;
    let stranger = async { anyhow::Ok(other.dial(ca, address, "a.test").await?.read_u8().await?) };
    refused(stranger.await, &["received fatal alert"]).context("another tenant's certificate")?;
    fails(tenant.member_list().await, &["PermissionDenied"])?;
    fails(tenant.defragment().await, &["PermissionDenied"])?;
    fails(tenant.auth_enable().await, &["PermissionDenied"])?;
    fails(tenant.lock("a", None).await, &["PermissionDenied"])?;
    fails(tenant.put("a", vec![0; 3 << 20], None).await, &["ResourceExhausted", "larger than max"])?;
    ensure!(tenant.status().await?.version().starts_with("3."), "Status has no version");

    say("a tenant cannot administer the store");
    Ok(())
}

pub async fn a_tenant_compacts_only_its_own_view(tenant: &mut Client, other: &mut Client) -> Result<()> {
    let old = tenant.put("a", "old", None).await?.header().context("no header")?.revision();
    tenant.put("a", "new", None).await?;
    fails(tenant.compact(i64::MAX, None).await, &["OutOfRange", "future revision"])?;
    tenant.compact(old + 1, None).await?;
    let (compacted, at) = (["OutOfRange", "has been compacted"], |at| Some(GetOptions::new().with_revision(at)));
    fails(tenant.compact(old + 1, None).await, &compacted)?;
    fails(tenant.get("a", at(old)).await, &compacted)?;
    fails(tenant.txn(Txn::new().and_then([TxnOp::get("a", at(old))])).await, &compacted)?;
    tenant.get("a", at(old + 1)).await?;
    other.get("a", at(old)).await.context("a tenant has compacted the store")?;
    let mut stream = tenant.watch("a", Some(WatchOptions::new().with_start_revision(old))).await?;
    let answers = [stream.message().await?, stream.message().await?];
    let seen = answers.iter().flatten().map(|answer| (answer.created(), answer.canceled(), answer.compact_revision()));
    ensure!(seen.eq([(true, false, 0), (false, true, old + 1)]), "a watch that is too old got {answers:?}");

    // As after a rebuild, when an API server has seen a key that is no longer there.
    let key = "compact_rev_key";
    let turn = Txn::new().when([Compare::version(key, CompareOp::Equal, 5)]).and_then([TxnOp::put(key, "9", None)]);
    let turn = tenant.txn(turn.or_else([TxnOp::get(key, None)])).await?;
    let [TxnOpResponse::Get(read)] = &turn.op_responses()[..] else { anyhow::bail!("the compactor got {turn:?}") };
    ensure!(matches!(read.kvs(), [pair] if pair.value() == b"0" && pair.version() == 0), "{key} is {read:?}");
    say("a tenant's compaction is as etcd's to it, and nothing to others");
    Ok(())
}

pub async fn a_flood_is_refused_and_others_are_served(
    rig: &Rig,
    gateway: &mut Gateway,
    other: &mut Client,
) -> Result<()> {
    let ca = rig.add_tenant(gateway, "flood.test", 10)?;
    gateway.order().await?;
    let tenant = ca.connect(gateway.settings.listen, "flood.test").await?;
    let burst = |count| join_all((0..count).map(|_| async { tenant.kv_client().get("a", None).await }));
    burst(200)
        .await
        .into_iter()
        .try_for_each(|answer| answer.map(drop))
        .context("a burst like an API server's start")?;
    let check = || async {
        let (mut keys, mut maintenance) = (tenant.kv_client(), tenant.maintenance_client());
        tokio::try_join!(keys.get("/registry/health", None), maintenance.status())
    };
    let (flood, checked, served) =
        tokio::join!(burst(500), try_join_all((0..5).map(|_| check())), other.get("a", None));
    checked.context("the flooding tenant's own health checks")?;
    served?;
    fails(flood.into_iter().try_for_each(|answer| answer.map(drop)), &["ResourceExhausted", "10 requests a second"])?;
    say("a flood is refused, and others and its own health checks are served");
    Ok(())
}

pub async fn routed_keys_are_only_in_their_store(
    rig: &Rig,
    gateway: &Gateway,
    main: &Etcd,
    mut to: Etcd,
) -> Result<()> {
    let address = gateway.settings.listen;
    let mut client = rig.client(address).await?;
    for (key, counts) in [(ROUTED_KEY, [0, 1]), (&format!("{ROUTED_KEY}/a"), [0, 1]), (MAIN_KEY, [1, 0])] {
        client.put(key, "", None).await?;
        for (store, count) in [main, &to].into_iter().zip(counts) {
            ensure!(rig.client(store.address).await?.get(key, None).await?.count() == count, "{key} is misplaced");
        }
    }
    let mixed = ["InvalidArgument", "more than one store"];
    fails(client.get("/registry/", Some(GetOptions::new().with_prefix())).await, &mixed)?;
    fails(client.txn(Txn::new().and_then([MAIN_KEY, ROUTED_KEY].map(|key| TxnOp::get(key, None)))).await, &mixed)?;
    let mut stream = watch(&mut client, MAIN_KEY).await?;
    stream.watch(ROUTED_KEY, None).await?;
    fails(stream.message().await, &mixed)?;

    let mut stream = watch(&mut client, ROUTED_KEY).await?;
    to.kill().await?;
    fails(stream.message().await, &["Unavailable"])?;
    fails(client.get(ROUTED_KEY, None).await, &["Unavailable"])?;
    client.put(MAIN_KEY, "", None).await?;
    ensure!(client.member_list().await?.members().len() == 1, "the member list is wrong");
    ensure!(client.snapshot().await?.message().await?.is_some(), "the snapshot is empty");
    for (path, word) in [("/version", "etcdserver"), ("/health", "true"), ("/readyz", "ok")] {
        ensure!(rig.ca.https_get(address, path).await?.contains(word), "{path} does not say {word}");
    }
    say("routed keys are only in their store, and all else works while that is down");
    Ok(())
}

pub async fn new_orders_end_only_what_they_forbid(
    rig: &Rig,
    gateway: &mut Gateway,
    leaving: &Authority,
    staying: &mut Client,
) -> Result<()> {
    let (address, moving) = (gateway.settings.listen, "/registry/example.com/scans");
    let (mut tenant, mut client) = (leaving.connect(address, "a.test").await?, rig.client(address).await?);
    let (mut leavers, mut moved) = (watch(&mut tenant, "a").await?, watch(&mut client, moving).await?);
    let (mut tenants, mut mains) = (watch(staying, "a").await?, watch(&mut client, MAIN_KEY).await?);
    gateway.orders.tenants.remove("a.test");
    gateway.orders.routes.insert("scans".into(), Route { keys: [moving.into()].into(), ..Route::default() });
    gateway.order().await?;
    fails(leavers.message().await, &[CUT]).context("the watch of a tenant that has left")?;
    fails(moved.message().await, &["Unavailable", "orders have changed"])?;
    // The first write may still meet the closed connection. On a new one, its name gets the store's own certificate.
    let wrote = soon("a tenant that has left is turned away", async || match tenant.put("a", "", None).await {
        Ok(_) => Ok(true),
        refusal => fails(refusal, &["invalid peer certificate"]).map(|()| false),
    })
    .await?;
    ensure!(!wrote, "a tenant that has left can write");
    sees_a_put(&mut tenants, staying, "a").await?;
    sees_a_put(&mut mains, &mut client, MAIN_KEY).await?;
    say("new orders end what they forbid, and nothing else");
    Ok(())
}

async fn clients_are_sent_away_while_etcd_is_down(store: &mut Etcd, tenant: &mut Client) -> Result<()> {
    let unsent = "there is no connection available";
    let mut stream = watch(tenant, "a").await?;
    store.kill().await?;
    fails(stream.message().await, &["Unavailable"])?;
    let refusal = tenant.put("a", "", None).await.err().map(failure);
    ensure!(refusal == Some(format!("Unavailable: {unsent}")), "a write that never left got {refusal:?}");
    soon("the gateway has closed the connection and takes no new one", async || {
        for _ in 0..3 {
            let refusal = tenant.get("a", None).await.err().map(failure);
            ensure!(refusal.is_some_and(|refusal| !refusal.contains(unsent)), "it still answers");
        }
        Ok(())
    })
    .await?;
    say("while etcd is down, clients are sent elsewhere");
    Ok(())
}

pub async fn a_lease_outlives_a_rebuild_but_no_revocation(
    rig: &Rig,
    mut store: Etcd,
    tenant: &mut Client,
) -> Result<()> {
    let leased = |lease| Some(PutOptions::new().with_lease(lease));
    let (lease, revoked) = (tenant.lease_grant(3660, None).await?.id(), tenant.lease_grant(3660, None).await?.id());
    tenant.lease_revoke(revoked).await?;
    fails(tenant.put("a", "", leased(revoked)).await, &["NotFound", "lease not found"])?;
    clients_are_sent_away_while_etcd_is_down(&mut store, tenant).await?;
    // Leases keep only the last byte of a cluster ID. With this name, it differs from that of "main".
    let _store = rig.rebuild(store, "rebuilt").await?;
    soon("the tenant reaches the new store", async || Ok(tenant.get("a", None).await?)).await?;
    tenant.txn(Txn::new().and_then([TxnOp::put("a", "", leased(lease))])).await?;
    ensure!(tenant.lease_time_to_live(lease, None).await?.granted_ttl() == 3660, "the lease has another TTL");
    say("a lease comes back after a rebuild, but not after it was revoked");
    Ok(())
}
