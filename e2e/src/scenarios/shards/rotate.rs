//! A rotation of the main store's CA takes a dedicated shard and a tenancy along.

use std::time::{Duration, Instant};

use super::{events_cluster, lives_in, shared_store};
use crate::harness::{Shard, Workload, namespace, prelude::*, x509};

const MAIN: Store = Store { name: "rekeyed" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "rekeyed-events");
const TENANCY: Shard = Shard::new(MAIN.name, &["limitranges"], "rekeyed-shared").overriding();

/// Each of the three phases restarts the members and rolls the control plane.
const ROTATION_SECONDS: u64 = 900;
/// Rides out the restart of a store's only member, and of the only API server.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

pub fn run() -> Result<()> {
    TENANCY.apply()?;
    shared_store(TENANCY.store.name, &[namespace::DEFAULT])?.apply()?;
    events_cluster(MAIN.name)?.etcd(json!({"controlPlaneWiring": "Apply"})).apply()?;
    let workload = Workload::of(MAIN)?;
    MAIN.converges()?;
    let trusted = || objects::read_secret(&secret::control_plane_ca(MAIN.name), "tls.crt");
    let (old_ca, old_client) = (trusted()?, EVENTS.identity()?);
    let mut writes = Writes { workload: &workload, done: 0, last: Instant::now(), longest_stall: Duration::ZERO };
    until("both shards take writes", || writes.next())?;

    MAIN.annotate(annotation::ROTATE_CA, "1")?;
    within(ROTATION_SECONDS, "the rotation is over", || {
        std::thread::sleep(PAUSE);
        match writes.next() {
            Err(error) if writes.last.elapsed() > PATIENCE => return Ok(Err(error.context("writes have stopped"))),
            outcome => outcome?,
        }
        ensure!(!trusted()?.contains(old_ca.trim()), "the old CA is trusted: {:?}", MAIN.is_converged());
        MAIN.is_converged().map(Ok)
    })??;
    say(format!("figure: {} writes to each shard, longest stall {:.1?}", writes.done, writes.longest_stall));

    ensure!(!x509::is_signed_by(&EVENTS.identity()?.certificate, &old_ca)?, "the client certificate is an old one");
    let doors = [
        (MAIN, aws::Site::of(MAIN)?.dns_name),
        (EVENTS.store, aws::Site::of(EVENTS.store)?.dns_name),
        (TENANCY.store, TENANCY.tenant_name()?),
    ];
    for (store, name) in doors {
        until(&format!("{name} refuses the old CA"), || store.turns_away(&name, &old_client))?;
    }
    for shard in [EVENTS, TENANCY] {
        shard.store.converges()?;
        shard.becomes_ready()?;
        until(&format!("{} serves under the new CA alone", shard.name), || shard.connect()?.get("any"))?;
    }
    until("both shards take writes", || writes.next())?;
    writes.are_all_stored()
}

/// Writes an object to each shard, and the same ones again until both are accepted.
struct Writes<'a> {
    workload: &'a Workload,
    done: usize,
    last: Instant,
    longest_stall: Duration,
}

impl Writes<'_> {
    fn next(&mut self) -> Result<()> {
        let name = format!("write-{}", self.done);
        self.workload.record_event(&name, "during a rotation").context("writing an Event")?;
        self.workload.all("", "LimitRange").ensure(&name, json!({})).context("writing to the tenancy")?;
        self.longest_stall = self.longest_stall.max(self.last.elapsed());
        (self.done, self.last) = (self.done + 1, Instant::now());
        Ok(())
    }

    fn are_all_stored(&self) -> Result<()> {
        let tenancy = format!("{}/registry/limitranges/default/write-", TENANCY.tenant_prefix());
        for (store, prefix) in [(EVENTS.store, "/registry/events/default/write-"), (TENANCY.store, &tenancy)] {
            let stored = Etcd::of(store)?.keys(prefix)?.len();
            ensure!(stored == self.done, "{} holds {stored} of {} acknowledged writes", store.name, self.done);
        }
        lives_in("/registry/events/default/write-0", EVENTS.store, MAIN)
    }
}
