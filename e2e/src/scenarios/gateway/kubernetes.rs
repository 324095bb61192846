//! The tests of k8s.io/apiserver/pkg/storage/etcd3 pass through the gateway as they do on etcd.

use std::{collections::BTreeSet, fs, time::Duration};

use anyhow::{Result, ensure};
use capi_etcd::protocol::Route;
use tokio::process::Command;

use super::{
    authority::Authority,
    rig::{Rig, with_rig},
};
use crate::harness::say;

const TIME_LIMIT: Duration = Duration::from_secs(1500);
/// In the pinned release.
const TESTS: usize = 70;
const TENANT: &str = "tenant.test";

pub fn run() -> Result<()> {
    with_rig(TIME_LIMIT, async |rig| {
        // Each test starts its own etcd, and its own gateway with this one's settings and orders.
        let mut gateway = rig.gateway(&rig.etcd("main").await?).await?;
        let tenant = rig.add_tenant(&mut gateway, TENANT, 100_000)?;
        let route = Route { keys: ["/registry/example.com/reports".into()].into(), ..Route::default() };
        gateway.orders.routes.insert("reports".into(), route);
        gateway.order().await?;
        drop(gateway);
        for (way, name, ca) in
            [("as a tenant", TENANT, &tenant), ("routing", "localhost", &rig.ca), ("directly", "", &rig.ca)]
        {
            let passed = passing(rig, name, ca).await?;
            ensure!(passed.len() == TESTS, "{way}, only these {} have run: {passed:?}", passed.len());
            say(format!("{way}, all {TESTS} tests pass"));
        }
        Ok(())
    })
}

async fn passing(rig: &Rig, server_name: &str, ca: &Authority) -> Result<BTreeSet<String>> {
    fs::write(rig.file("caller.crt"), &ca.client_certificate)?;
    fs::write(rig.file("caller.key"), &ca.client_key)?;
    fs::write(rig.file("callers-ca.crt"), &ca.certificate)?;
    let mut tests = Command::new("storage-tests");
    tests.arg("-test.v").env("SERVER_NAME", server_name).current_dir(rig.file("")).kill_on_drop(true);
    let output = tests.output().await?;
    let text = String::from_utf8_lossy(&output.stdout);
    let failures: Vec<_> = text.lines().filter(|line| line.contains("--- FAIL") || line.contains("_test")).collect();
    let failures = &failures[failures.len().saturating_sub(60)..];
    ensure!(
        output.status.success(),
        "with the name {server_name:?}: {failures:#?}\n{:.2000}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(text.lines().filter_map(|line| line.strip_prefix("--- PASS: ")?.split(' ').next().map(String::from)).collect())
}
