use std::path::PathBuf;

use super::*;
use crate::{gateway::keys::Span, protocol::Route};

pub fn settings() -> Settings {
    let address = ([127, 0, 0, 1], 0).into();
    Settings {
        listen: address,
        health_listen: address,
        etcd: address,
        etcd_health: address,
        pass_loopback: true,
        orders: PathBuf::new(),
        server_certificate: PathBuf::new(),
        server_key: PathBuf::new(),
        client_key: PathBuf::new(),
        main_cas: PathBuf::new(),
        client_cas: PathBuf::new(),
    }
}

/// One self-signed certificate plays every part.
struct Machine {
    certificate: String,
    key: String,
    orders: Shards,
    rules: Rules,
}

impl Machine {
    fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let orders = Shards { client_certificate: certificate.clone(), ..Shards::default() };
        Self { certificate, key, orders, rules: Rules::first(&settings()) }
    }

    fn tenant(&mut self, name: &str, number: u16) -> &mut Tenant {
        self.orders.tenants.entry(name.into()).or_insert(Tenant {
            cluster: name.into(),
            names: [name.into()].into(),
            certificate: self.certificate.clone(),
            client_cas: self.certificate.clone(),
            prefix: format!("/tenants/{name}/"),
            number,
            requests_per_second: 10,
        })
    }

    fn route(&mut self, name: &str) {
        self.orders.routes.insert(name.into(), Route { keys: [name.into()].into(), ..Route::default() });
    }

    /// Returns the rules before.
    fn read(&mut self, orders: Result<String, String>) -> Rules {
        let (certificate, key) = (|| Ok(self.certificate.clone()), || Ok(self.key.clone()));
        let files = Files {
            orders,
            server_certificate: certificate(),
            server_key: key(),
            client_key: key(),
            main_cas: certificate(),
            client_cas: certificate(),
        };
        let next = self.rules.next(&settings(), &files, &Verdicts::new());
        std::mem::replace(&mut self.rules, next)
    }

    fn reload(&mut self) -> Rules {
        self.read(Ok(self.orders.text()))
    }

    fn entry(&self, name: &str, loopback: bool) -> &str {
        match self.rules.entry(Some(name).filter(|name| !name.is_empty()), loopback) {
            Entry::Tenant(..) => "tenant",
            Entry::PassedThrough => "passed",
            Entry::Routed => "routed",
            Entry::Refused => "refused",
        }
    }
}

#[test]
fn the_server_name_and_the_routes_decide_what_becomes_of_a_connection() {
    let mut machine = Machine::new();
    machine.tenant("a", 1);
    let callers = [("a", true), ("m.etcd.invalid", false), ("", true), ("", false), ("other", false)];
    machine.reload();
    let entries = callers.map(|(name, loopback)| machine.entry(name, loopback));
    assert_eq!(entries, ["tenant", "passed", "passed", "passed", "passed"]);
    machine.route("/registry/a/b");
    machine.reload();
    let entries = callers.map(|(name, loopback)| machine.entry(name, loopback));
    assert_eq!(entries, ["tenant", "passed", "passed", "routed", "routed"]);
    assert_eq!(machine.rules.digest, Ok(machine.orders.digest()));
}

#[test]
fn without_readable_orders_only_the_machines_get_through() {
    for orders in [Err("missing".into()), Ok(String::new()), Ok("{\"routes\": 1}".into())] {
        let mut machine = Machine::new();
        machine.reload();
        machine.read(orders);
        assert_eq!([machine.entry("m.etcd.invalid", false), machine.entry("other", false)], ["passed", "routed"]);
        assert!(machine.rules.routes.is_none() && machine.rules.digest.is_err());
    }
}

#[test]
fn a_tenant_that_is_unusable_or_clashes_is_refused_and_others_are_served() {
    let faults: [fn(&mut Tenant); 7] = [
        |tenant| tenant.client_cas.clear(),
        |tenant| tenant.number = 0,
        |tenant| tenant.number = 32768,
        |tenant| tenant.prefix = "/other".into(),
        |tenant| tenant.number = 2,
        |tenant| tenant.prefix = "/tenants/b/within/".into(),
        |tenant| tenant.names.extend(["B".into()]),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let mut machine = Machine::new();
        fault(machine.tenant("a", 1));
        machine.tenant("b", 2);
        machine.tenant("c", 3);
        machine.reload();
        assert_eq!([machine.entry("a", true), machine.entry("c", true)], ["refused", "tenant"], "fault {index}");
    }
}

#[test]
fn a_change_carries_over_the_tenants_and_routes_that_it_leaves_alone() {
    let mut machine = Machine::new();
    machine.tenant("a", 1);
    machine.tenant("b", 2);
    machine.route("/old");
    machine.reload();
    machine.tenant("a", 1).requests_per_second = 20;
    machine.tenant("b", 2).prefix = "/elsewhere/".into();
    machine.route("/new");
    let before = machine.reload();
    assert_eq!(["a", "b"].map(|name| machine.rules.serves(&before.shares[name])), [true, false]);
    let (old, new) = (before.routes.unwrap(), machine.rules.routes.unwrap());
    assert_eq!([b"/old/x", b"/new/x"].map(|key| old.agree_on(&new, &Span::new(key, b""))), [true, false]);
}

#[test]
fn the_digest_covers_fields_that_this_build_does_not_know() {
    let (mut rig, newer) = (Machine::new(), r#"{"newer":1}"#);
    rig.read(Ok(newer.into()));
    assert_eq!(rig.rules.digest, Ok(sha256_hex(newer)));
}
