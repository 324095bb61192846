//! A tenant that fills its share stops only itself. One is restored alone, and backed up before it is purged.

use capi_etcd::protocol::BackupReason;

use super::{holds_none, shared_store};
use crate::harness::{Backups, Restore, Shard, namespace, prelude::*};

const STORE: Store = Store { name: "tenement" };
const GREEDY: Shard = Shard { name: "greedy", ..Shard::new("greedy", &["events"], STORE.name).overriding() };
const QUIET: Shard = Shard { name: "quiet", cluster: "quiet", ..GREEDY };
const THIRD: Shard = Shard { name: "third", resources: &["limitranges"], wiring: None, ..GREEDY };
const FULL: [&str; 2] = ["database space exceeded", "only read and delete"];

pub fn run() -> Result<()> {
    let limits = json!({"etcd": {"quota": "32Mi"}, "sharing": {"tenantsPerNamespace": 2}});
    shared_store(STORE.name, &[namespace::DEFAULT])?.etcd(limits).apply()?;
    for tenant in [GREEDY, QUIET] {
        tenant.apply()?;
        let cluster = Manifest::control_plane(tenant.cluster)?.etcd(json!({"replicas": 1}));
        cluster.without_booting_the_control_plane().apply()?;
    }
    STORE.converges()?;
    let backups = Backups::restorable(STORE)?;
    let [greedy, quiet] =
        [GREEDY, QUIET].map(|tenant| tenant.becomes_ready().and_then(|()| until("it connects", || tenant.connect())));
    let (mut greedy, mut quiet) = (greedy?, quiet?);
    THIRD.apply()?;
    THIRD.comes_to_say("StoreNotAllowed", &["tenantsPerNamespace"])?;

    say("by default, a tenant has a quarter of the store");
    refused(greedy.fill("/big/", 32), &FULL)?;
    let stored = greedy.keys("/big/")?.len();
    ensure!((8..=11).contains(&stored), "it has stored {stored} MiB");
    quiet.put("/kept", "first")?;
    STORE.says(condition::AVAILABLE, &["=True"])?;
    GREEDY.comes_to_say("StoreFull", &["tenantQuota"])?;
    QUIET.says("Ready", &[])?;
    greedy.delete("/big/")?;
    until("it has room again", || greedy.put("/small", "first"))?;

    quiet.put("/deleted", "first")?;
    lab::cli(&["snapshot", "save", STORE.name])?;
    quiet.put("/kept", "second")?;
    quiet.put("/added", "second")?;
    quiet.delete("/deleted")?;
    greedy.put("/small", "second")?;
    Restore::with(STORE, "typo", json!({"source": "latest", "only": {"tenant": "default/quite"}}))?
        .fails(&["no key under"])?;
    say(lab::cli(&["restore", STORE.name, "--only-tenant=default/quiet", "--yes"])?);
    let found = [quiet.get("/kept")?, quiet.get("/deleted")?, quiet.get("/added")?, greedy.get("/small")?];
    ensure!(
        found.each_ref().map(Option::as_deref) == [Some("first"), Some("first"), None, Some("second")],
        "{found:?}"
    );
    backups.folder.last(BackupReason::BeforeRestore)?;

    quiet.put("/last", "word")?;
    namespace::delete_cluster(QUIET.cluster)?;
    QUIET.delete()?;
    QUIET.vanishes()?;
    holds_none(STORE, &QUIET.tenant_prefix())?;
    let listed = lab::cli(&["snapshot", "ls", STORE.name, "--prefix", &QUIET.tenant_prefix()])?;
    ensure!(listed.contains("/last"), "the last backup has only {listed}");
    Ok(())
}
