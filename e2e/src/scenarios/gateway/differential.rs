//! The same requests through the gateway and straight to etcd give the same answers.

use std::{convert::Infallible, env, time::Duration};

use anyhow::{Context, Result, ensure};
use etcd_client::{Client, GetOptions, PutOptions};

use super::{
    orders,
    rig::{Rig, with_rig},
    script::{Scope, play},
};
use crate::harness::say;

const TIME_LIMIT: Duration = Duration::from_secs(120);
const DEFAULT_SEED: u64 = 1;
const RATE: u32 = 100_000;

pub fn run() -> Result<()> {
    let seed = env::var("SEED").map_or(Ok(DEFAULT_SEED), |seed| seed.parse()).context("SEED must be a number")?;
    with_rig(TIME_LIMIT, async |rig| steps(rig, seed).await.with_context(|| format!("with SEED={seed}")))
}

async fn steps(rig: &Rig, seed: u64) -> Result<()> {
    let (main, other) = tokio::try_join!(rig.etcd("main"), rig.etcd("other"))?;
    let mut gateway = rig.gateway(&main).await?;
    let address = gateway.settings.listen;
    orders::nothing_is_guessed_without_orders(rig, &gateway).await?;
    // The neighbour's keys sort just before the tenant's, and the store's own just after.
    let (tenant_ca, neighbour_ca) =
        (rig.add_tenant(&mut gateway, "a.test", RATE)?, rig.add_tenant(&mut gateway, "a.test-b", RATE)?);
    rig.client(main.address).await?.put("/tenants/a.test0", "the store's own", None).await?;
    gateway.order().await?;
    orders::the_first_route_ends_what_was_passed_through(rig, &mut gateway, &other).await?;

    let mut neighbour = neighbour_ca.connect(address, "a.test-b").await?;
    let lease = neighbour.lease_grant(3600, None).await?.id();
    let no_lease = i64::MAX;
    let cases = [
        ("as a tenant", tenant_ca.connect(address, "a.test").await?, "", Some(lease)),
        ("on routed keys", rig.client(address).await?, "/registry/example.com/reports/", None),
        ("on other keys", rig.client(address).await?, "/registry/example.com/reports.io/", Some(no_lease)),
    ];
    for (case, client, base, foreign_lease) in cases {
        let scope = Scope { base, foreign_lease };
        let wanted = play(rig.client(other.address).await?, scope, seed).await?;
        let found = tokio::select! {
            found = play(client, scope, seed) => found.context(case)?,
            Err(error) = work_beside(neighbour.clone(), lease) => return Err(error.context("the neighbour")),
        };
        for (index, (found, wanted)) in found.iter().zip(&wanted).enumerate() {
            ensure!(found == wanted, "{case}, answer {index} is\n{found}\nwhere etcd's is\n{wanted}");
        }
        ensure!(found.len() == wanted.len(), "{case}, {} answers where etcd gives {}", found.len(), wanted.len());
        say(format!("{case}, {} answers and events are the same as etcd's", found.len()));
    }
    ensure!(rig.client(main.address).await?.get("/tenants/a.test0", None).await?.count() == 1, "a key was lost");

    orders::a_tenant_has_no_say_over_the_store(&gateway, &tenant_ca, &neighbour_ca).await?;
    orders::a_tenant_compacts_only_its_own_view(&mut tenant_ca.connect(address, "a.test").await?, &mut neighbour)
        .await?;
    orders::a_flood_is_refused_and_others_are_served(rig, &mut gateway, &mut neighbour).await?;
    orders::routed_keys_are_only_in_their_store(rig, &gateway, &main, other).await?;
    orders::new_orders_end_only_what_they_forbid(rig, &mut gateway, &tenant_ca, &mut neighbour).await?;
    orders::a_lease_outlives_a_rebuild_but_no_revocation(rig, main, &mut neighbour).await
}

/// Uses keys that the script uses too, and fails if anything else touches them.
async fn work_beside(mut client: Client, lease: i64) -> Result<Infallible> {
    client.put("0", "stays", Some(PutOptions::new().with_lease(lease))).await?;
    let mut round = 0;
    loop {
        round += 1;
        client.put("a", round.to_string(), None).await?;
        let all = client.get("", Some(GetOptions::new().with_all_keys())).await?;
        let found: Vec<_> = all.kvs().iter().map(|pair| (pair.key(), pair.value())).collect();
        ensure!(found == [(&b"0"[..], &b"stays"[..]), (b"a", round.to_string().as_bytes())], "it sees {found:?}");
    }
}
