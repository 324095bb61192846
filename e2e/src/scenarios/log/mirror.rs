//! A running copy goes through its source's very revisions, though two copiers feed it, and ends with one verdict.

use std::{fs::File, path::Path};

use capi_etcd::changes::{Change, Digest, Follower, Mirror, Replay, Standing};
use etcd_client::{Client, PutOptions, Txn, TxnOp};
use fastrand::Rng;

use super::{
    differential::{look, save, step},
    servers::Servers,
};
use crate::harness::prelude::*;

const KEY: &str = "~copy";

/// More keys go in one revision than a transaction may have operations.
async fn revoke_many(client: &mut Client) -> Result<()> {
    let lease = client.lease_grant(1000, None).await?.id();
    for batch in 0..20 {
        let put =
            |number| TxnOp::put(format!("/leased/{batch}/{number}"), "", Some(PutOptions::new().with_lease(lease)));
        client.txn(Txn::new().and_then((0..100).map(put).collect::<Vec<_>>())).await?;
    }
    Ok(client.lease_revoke(lease).await.map(drop)?)
}

async fn changes(source: &Client, after: i64, until: i64) -> Result<Vec<Change>> {
    let (mut follower, mut changes) = (Follower::after(source, after).await?, Vec::<Change>::new());
    loop {
        let batch = follower.next().await?;
        changes.extend(batch.changes);
        if batch.is_whole && changes.last().is_some_and(|last| last.revision() >= until) {
            return Ok(changes);
        }
    }
}

pub async fn follows(source: &Servers, folder: &Path, random: &mut Rng, leases: &mut Vec<i64>) -> Result<()> {
    let (mut writer, plain, seed) = (source.client(0).await?, folder.join("plain.db"), folder.join("mirror.db"));
    writer.put("before", "the snapshot", None).await?;
    save(&mut writer, &plain).await?;
    let replay = Replay::of(File::open(plain)?)?;
    replay.write_mirror(File::create(&seed)?, KEY, |_| Ok(()))?;
    let start = async |name: &str| {
        let mut copy = Servers::plan(&source.release, folder, name, 1)?;
        copy.restore(&seed, &[])?;
        copy.start()?;
        anyhow::Ok((copy.client(0).await?, copy))
    };
    revoke_many(&mut writer).await?;
    for _ in 0..250 {
        step(&mut writer, random, leases).await?;
    }
    let (unused, stage) = (writer.lease_grant(30, None).await?.id(), look(&writer).await?);
    let changes = changes(&writer, replay.revision, stage.revision).await?;

    let (client, _copy) = start("mirror").await?;
    let (mut one, mut other, mut reader) =
        (Mirror::new(client.clone(), KEY), Mirror::new(client.clone(), KEY), writer.clone());
    ensure!(!one.open(stage.revision).await?, "a copy that is behind was opened");
    tokio::try_join!(one.apply(&mut writer, &changes), other.apply(&mut reader, &changes))?;
    one.renew_leases_of(&mut writer).await?;
    ensure!(one.standing().await? == Standing::At(stage.revision), "it is at {:?}", one.standing().await);
    for revision in [replay.revision - 1, replay.revision + 10, stage.revision] {
        let digests = (Digest::of(&writer, revision).await?, Digest::without(&client, revision, KEY.as_bytes()).await?);
        ensure!(digests.0 == digests.1, "at revision {revision}, they are {digests:?}");
    }
    let ttls = look(&client).await?.ttls;
    ensure!(stage.ttls.iter().all(|(id, ttl)| ttls.get(id) == Some(&(ttl + 600))), "{ttls:?} for {:?}", stage.ttls);
    ensure!(one.client.lease_time_to_live(unused, None).await?.granted_ttl() == 630, "a lease with no key is missing");
    ensure!(one.open(stage.revision).await? && !other.abandon().await?, "an open copy was abandoned");

    let (mut client, _copy) = start("spoiled").await?;
    let mut spoiled = Mirror::new(client.clone(), KEY);
    client.put("stranger", "", None).await?;
    ensure!(spoiled.standing().await? == Standing::Diverged, "a stranger's write is not seen");
    refused(spoiled.apply(&mut writer, &changes).await.map_err(Into::into), &["something else has written"])?;
    ensure!(spoiled.abandon().await? && !spoiled.open(replay.revision).await?, "an abandoned copy was opened");
    Ok(())
}
