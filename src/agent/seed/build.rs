//! From a snapshot of any origin to a data directory of the new store.

use std::path::PathBuf;

use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::{
    fetch::{Fetch, refuse_newer},
    scratch,
    source::Source,
    tools,
    work::{LOG_BYTES, Work},
};
use crate::{
    agent::{Failure, files, identity::Identity},
    domain::{EtcdVersion, Redacted, initial_cluster, peer_url},
    protocol::{Process, Seed},
};

/// More revisions than a store can have served since a snapshot, should the clock be behind.
const BLIND_BUMP: i64 = 1_000_000_000;

pub enum Material {
    Object(Source),
    File(PathBuf),
    /// A running etcd, for a seed whose origin says so. With a peer URL, the seed is not for this store.
    Live {
        source: Box<etcd_client::Client>,
        peer_url: Option<String>,
    },
    /// The member must be stopped.
    Survivor,
    Empty,
}

pub struct Build<'a> {
    pub identity: &'a Identity,
    pub process: &'a Process,
    pub seed: &'a Seed,
    pub identities: Option<&'a Redacted>,
}

#[derive(Deserialize)]
struct Status {
    revision: i64,
    /// Told by neither etcdutl 3.5 nor a snapshot of 3.5.
    #[serde(default)]
    version: String,
}

impl Build<'_> {
    /// Returns the last revision that the data held. A failure frees all that was written.
    pub async fn run(&self, material: &Material) -> Result<i64, Failure> {
        let work = Work::of(self.seed.id);
        let result = self.fill(&work, material).await;
        if result.is_err()
            && let Err(error) = spawn_blocking(move || work.discard()).await?
        {
            tracing::warn!(%error, "cannot remove a failed seed");
        }
        result
    }

    pub async fn fill(&self, work: &Work, material: &Material) -> Result<i64, Failure> {
        let release = self.process.release.version;
        // Not in the background, where a cancelled attempt could empty the next one's folder.
        tokio::task::block_in_place(|| work.begin())?;
        let fetch = Fetch { work, release, identities: self.identities, owners: &self.seed.owners };
        match material {
            Material::Object(source) => fetch.source(source).await?,
            Material::File(path) => fetch.file(path).await?,
            Material::Live { source, .. } => fetch.live((**source).clone(), self.seed).await?,
            Material::Survivor => scratch::survivor(work, self.process).await?,
            Material::Empty => scratch::empty(work, self.process).await?,
        }
        let mut status = tools::command(work, release, "etcdutl");
        status.args(["snapshot", "status", "--write-out=json"]).arg(work.snapshot());
        let revision = usable_revision(&tools::run(&mut status, "etcdutl snapshot status").await?, release)?;

        let size = work.snapshot().metadata().map_err(files::at(work.snapshot()))?.len();
        if let Some(quota) = self.seed.quota_bytes.filter(|quota| size >= *quota) {
            return Err(Failure::permanent(format!(
                "the backup's database has {} MiB, so under a quota of {} MiB it would refuse writes; raise spec.etcd.quota",
                size >> 20,
                quota >> 20
            )));
        }
        work.require_room(size + LOG_BYTES)?;
        let mut restore = tools::command(work, release, "etcdutl");
        restore.args(["snapshot", "restore"]).arg(work.snapshot());
        restore.arg("--data-dir").arg(work.restored());
        restore.args(restore_flags(&self.identity.config.machine, self.seed, revision));
        if let Material::Live { peer_url: Some(url), .. } = material {
            let machine = &self.identity.config.machine;
            restore
                .args([format!("--initial-advertise-peer-urls={url}"), format!("--initial-cluster={machine}={url}")]);
        }
        tools::run(&mut restore, "etcdutl snapshot restore").await?;
        tokio::task::block_in_place(|| work.finish(self.seed.clone(), revision, self.identity.account))?;
        Ok(revision)
    }
}

/// etcdutl restores a snapshot of any version, and leaves it to etcd to fail or misread it.
fn usable_revision(status: &[u8], release: EtcdVersion) -> Result<i64, Failure> {
    let Status { revision, version } = serde_json::from_slice(status)
        .map_err(|error| Failure::passing(format!("cannot read the snapshot's status: {error}")))?;
    if !version.is_empty() {
        let version = version
            .parse::<EtcdVersion>()
            .map_err(|_| Failure::permanent(format!("the backup is of etcd {version}, newer than {release}")))?;
        refuse_newer(version.minor, release)?;
    }
    Ok(revision)
}

/// Where data of that revision goes on. It depends on nothing else, so every member ends up the same.
pub fn first_revision(seed: &Seed, revision: i64) -> i64 {
    // Never further than needed: a store that runs ahead of the clock makes the next restore guess.
    if seed.revision > revision { seed.revision } else { revision + BLIND_BUMP }
}

fn restore_flags(machine: &str, seed: &Seed, revision: i64) -> Vec<String> {
    let mut flags = vec![
        format!("--name={machine}"),
        format!("--initial-advertise-peer-urls={}", peer_url(machine)),
        format!("--initial-cluster={}", initial_cluster(&seed.members)),
        format!("--initial-cluster-token={}", seed.token),
        // A backup's checksum has been verified, and a database that etcd left has none.
        "--skip-hash-check".into(),
    ];
    if !seed.origin.is_live() {
        flags.extend([
            format!("--bump-revision={}", first_revision(seed, revision) - revision),
            "--mark-compacted".into(),
        ]);
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Origin;

    #[test]
    fn only_a_snapshot_of_a_later_series_is_refused() {
        let check = |version: &str| {
            let status = format!(r#"{{"hash":1,"revision":7,"version":"{version}"}}"#);
            usable_revision(status.as_bytes(), EtcdVersion::new(6, 17))
        };
        assert_eq!((check("").unwrap(), check("3.6.0").unwrap()), (7, 7));
        for failure in [check("3.7.0").unwrap_err(), check("4.0.0").unwrap_err()] {
            assert!(failure.permanent && failure.cause.contains("newer"), "{failure}");
        }
    }

    #[test]
    fn the_revision_reaches_the_wanted_one_and_always_leaps() {
        let revision = 5_000_000_000;
        let seed = Seed {
            id: 1,
            origin: Origin::Empty,
            members: vec![],
            token: "t".into(),
            revision,
            owners: vec![],
            quota_bytes: None,
        };
        assert!(restore_flags("m", &seed, 1).contains(&"--bump-revision=4999999999".into()));
        assert!(restore_flags("m", &seed, revision + 1).contains(&"--bump-revision=1000000000".into()));
    }
}
