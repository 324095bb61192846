//! A cluster with 1 GB of data moves into a store and back, under clients of its API server.

use capi_etcd::{
    api::names::condition::MIGRATED,
    domain::{ports, url_at},
};
use jiff::Timestamp;

use super::{Sheet, Target, objects, seconds};
use crate::{
    harness::prelude::*,
    scenarios::migration::{apply_store, migrate, settles, witnesses::Witnesses},
};

const BYTES: i64 = 1_000_000_000;

pub fn run(sheet: &mut Sheet) -> Result<()> {
    for run in 0..sheet.runs {
        // The filling is no Kubernetes objects, which no API server of the lab has the memory for.
        let cluster = Manifest::flavor(format!("heavy-{run}").leak(), "stacked")?;
        let cluster = cluster.apply()?;
        settles(cluster)?;
        let machine = cluster.first_control_plane_machine()?;
        let file = |name: &str| lab::on(&machine, &format!("cat /etc/kubernetes/pki/{name}"));
        let identity =
            Identity { certificate: file("apiserver-etcd-client.crt")?, key: file("apiserver-etcd-client.key")? };
        let mut old =
            Etcd::connect(&url_at(Store::address(&machine)?, ports::CLIENT), &file("etcd/ca.crt")?, &identity)?;
        objects::fill_under(&mut old, "/registry/ballast/", BYTES)?;
        settles(cluster)?;
        apply_store(cluster, "proxy", json!({"withoutBackups": true}))?;
        for (way, words) in [("Adoption", &[][..]), ("The way back", &["--to", "stacked"])] {
            let (witnesses, statuses, began) = (Witnesses::start(cluster)?, cluster.history()?, Timestamp::now());
            migrate(cluster, words)?;
            sheet.figure(&format!("{way}: in all"), "s").sample(seconds(began, Timestamp::now()));
            let copied = statuses.first(|version| version.condition(MIGRATED)["reason"] == "Bridging")?;
            sheet.figure(&format!("{way}: copying and comparing 1 GB"), "s").sample(seconds(began, copied));
            let switch = witnesses.switch()?;
            sheet
                .figure(&format!("{way}: longest request at the switch"), "s")
                .aim(Target::AtMost(2.0))
                .sample(switch.longest_seconds);
            sheet
                .figure(&format!("{way}: requests failed at the switch"), "errors")
                .aim(Target::AtMost(0.0))
                .sample(switch.errors.len() as f64);
            switch.errors.into_iter().for_each(|error| sheet.note(error));
            witnesses.finish()?;
            settles(cluster)?;
        }
        crate::harness::namespace::delete_cluster(cluster.name)?;
    }
    Ok(())
}
