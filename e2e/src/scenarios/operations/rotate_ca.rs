//! Replacing all three CAs with no outage.

use capi_etcd::domain::ports;
use jiff::Timestamp;

use crate::harness::{agent, prelude::*, x509};

/// A phase restarts every member and rolls the control plane.
const PHASE_SECONDS: u64 = 300;

/// What was trusted before a rotation.
struct Old {
    main_ca: String,
    peer_ca: String,
    consumer: Identity,
    manager: Identity,
}

impl Old {
    fn of(store: Store) -> Result<Self> {
        let ca = |kind: &str| objects::read_secret(&secret::authority(store.name, kind), "tls.crt");
        Ok(Self {
            main_ca: ca("main")?,
            peer_ca: ca("peer")?,
            consumer: Identity::in_secret(&secret::connection(store.name))?,
            manager: Identity::manager(store)?,
        })
    }

    fn is_dropped_from(&self, bundle: &str) -> Result<()> {
        let holds = |ca: &str| bundle.contains(ca.trim());
        ensure!(x509::count(bundle) == 1, "{} CAs are trusted", x509::count(bundle));
        ensure!(!holds(&self.main_ca) && !holds(&self.peer_ca), "an old CA is trusted");
        Ok(())
    }

    fn opens_nothing(&self, store: Store) -> Result<()> {
        for machine in store.machines()? {
            let address = Store::address(&machine)?;
            agent::turns_away(address, ports::CLIENT, &self.consumer).context("the old main CA")?;
            agent::turns_away(address, ports::AGENT, &self.manager).context("the old control CA")?;
            self.is_dropped_from(&lab::on(&machine, "cat /etc/capi-etcd/pki/peer-cas.crt")?)?;
        }
        say("the old CAs open nothing");
        Ok(())
    }
}

pub fn on_request() -> Result<()> {
    let store = Manifest::control_plane("new-ca")?.etcd(json!({"controlPlaneWiring": "Apply"})).create()?;
    store.control_plane_comes_up()?;
    let load = Load::planned(store)?.rolling_the_control_plane();
    let (old, ids) = (Old::of(store)?, store.member_ids()?);
    let trusted = || objects::read_secret(&secret::control_plane_ca(store.name), "tls.crt");
    let are_gone = |machines: &[String]| {
        let gone = machines.iter().try_for_each(|machine| Kind::MACHINE.absent(machine));
        gone.context("a phase did not wait for the control plane")
    };
    // Returns the control-plane Machines that predate the phase. Restarting shows that it resumes.
    let phase = |what: &str, begun: &dyn Fn() -> Result<()>| {
        let mut earlier = store.control_plane_machines()?;
        within(PHASE_SECONDS, what, || {
            let machines = store.control_plane_machines()?;
            begun().inspect_err(|_| earlier = machines)
        })?;
        lab::fault("manager start").map(|()| earlier)
    };

    let original = store.control_plane_machines()?;
    store.annotate(annotation::ROTATE_CA, "1")?;
    phase("both CAs are trusted", &|| {
        ensure!(x509::count(&trusted()?) == 2, "{} are", x509::count(&trusted()?));
        Ok(())
    })?;
    let with_old_certificate = phase("certificates come from the new CA", &|| {
        let client = Identity::in_secret(&secret::control_plane_client(store.name))?;
        ensure!(!x509::is_signed_by(&client.certificate, &old.main_ca)?, "from the old one");
        Ok(())
    })?;
    are_gone(&original)?;
    let with_old_trust = phase("the old CA is dropped", &|| old.is_dropped_from(&trusted()?))?;
    are_gone(&with_old_certificate)?;
    store.converges_with("the rotation is over", || are_gone(&with_old_trust))?;

    old.opens_nothing(store)?;
    store.keeps_members(&ids)?;
    load.finish()
}

pub fn before_expiry() -> Result<()> {
    let store = Manifest::standalone("ca-expiry")?
        .etcd(json!({"certificates": {"caValidity": "5m", "rotationPause": "5s"}}))
        .create()?;
    let (load, old) = (Load::planned(store)?, Old::of(store)?);
    let expiry = x509::expiry(&old.main_ca)?;
    store.converges_with("the CAs have been rotated unasked", || {
        old.is_dropped_from(&objects::read_secret(&secret::connection(store.name), "ca.crt")?)
    })?;
    old.opens_nothing(store)?;
    // After the expiry, the old certificates would have been refused with no rotation at all.
    ensure!(Timestamp::now() < expiry, "the old CA expired first, at {expiry}");
    load.finish()
}
