//! What the files say, ready for use. Whatever a change leaves alone is carried over, with its
//! connections.

#[cfg(test)]
pub mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
    sync::Arc,
};

use rustls::ClientConfig;
use tokio::sync::watch;

use super::{
    Settings,
    board::Verdicts,
    keys::Routes,
    local::Local,
    reader::Budget,
    store::Store,
    tenant::Share,
    tls::{self, Door},
};
use crate::{
    domain::{peer_name, sha256_hex},
    protocol::{Move, Revisions, Shards, Tenant, Verdict},
};

/// For the store's own clients, etcd sets the limits. These only stop a runaway.
const OWN_CLIENTS_BYTES: usize = 2 << 30;
const OWN_MESSAGE_BYTES: usize = 1 << 30;

/// Each file's text, or why there is none.
#[derive(PartialEq)]
pub struct Files {
    orders: Result<String, String>,
    server_certificate: Result<String, String>,
    server_key: Result<String, String>,
    client_key: Result<String, String>,
    main_cas: Result<String, String>,
    client_cas: Result<String, String>,
}

impl Files {
    pub fn read(settings: &Settings) -> Self {
        let read = |path: &Path| fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()));
        Self {
            orders: read(&settings.orders),
            server_certificate: read(&settings.server_certificate),
            server_key: read(&settings.server_key),
            client_key: read(&settings.client_key),
            main_cas: read(&settings.main_cas),
            client_cas: read(&settings.client_cas),
        }
    }

    fn orders(&self) -> Result<Shards, String> {
        serde_json::from_str(self.orders.as_ref()?).map_err(|error| error.to_string())
    }

    pub fn undecided_moves(&self) -> Vec<Move> {
        self.orders().unwrap_or_default().moves.into_values().filter(Move::awaits_verdict).collect()
    }

    fn door(&self, certificate: &str, client_cas: &str) -> Result<Door, String> {
        Door::new(certificate, self.server_key.as_ref()?, client_cas).map_err(|error| error.to_string())
    }

    fn member_door(&self) -> Result<Door, String> {
        self.door(self.server_certificate.as_ref()?, self.client_cas.as_ref()?)
    }

    fn credentials(&self, certificate: &str) -> Result<Arc<ClientConfig>, String> {
        tls::client_config(certificate, self.client_key.as_ref()?, self.main_cas.as_ref()?)
            .map_err(|error| error.to_string())
    }
}

#[derive(Clone, PartialEq)]
pub struct Destination {
    pub store: Arc<Store>,
    pub revisions: Revisions,
}

/// Keys under a hold have no destination.
pub type Destinations = Routes<Option<Destination>>;

pub struct Rules {
    pub digest: Result<String, String>,
    /// Absent if the orders are unreadable. Any key may then belong to another store.
    pub routes: Option<Destinations>,
    is_routing: bool,
    pub local: Arc<Local>,
    pub main: Arc<Store>,
    pub budget: Budget,
    pub member: Option<Door>,
    pass_loopback: bool,
    credentials: watch::Sender<Option<Arc<ClientConfig>>>,
    /// By shard and URLs.
    stores: BTreeMap<(String, Vec<String>), Arc<Store>>,
    shares: BTreeMap<String, Arc<Share>>,
    /// By server name. A tenant that cannot be served keeps its names, so that they lead nowhere.
    names: HashMap<String, Option<(Door, Arc<Share>)>>,
}

/// What becomes of a connection.
pub enum Entry<'a> {
    Tenant(&'a Door, &'a Arc<Share>),
    PassedThrough,
    Routed,
    Refused,
}

impl Rules {
    /// Those before any orders.
    pub fn first(settings: &Settings) -> Self {
        let credentials = watch::Sender::new(None);
        let local = Arc::new(Local::new(settings.etcd, credentials.subscribe()));
        let main = Arc::new(local.store());
        Self::bare(settings, local, main, Budget::new(OWN_CLIENTS_BYTES, OWN_MESSAGE_BYTES), credentials)
    }

    fn bare(
        settings: &Settings,
        local: Arc<Local>,
        main: Arc<Store>,
        budget: Budget,
        credentials: watch::Sender<Option<Arc<ClientConfig>>>,
    ) -> Self {
        Self {
            digest: Err("there are no orders".into()),
            routes: None,
            is_routing: false,
            local,
            main,
            budget,
            member: None,
            pass_loopback: settings.pass_loopback,
            credentials,
            stores: BTreeMap::new(),
            shares: BTreeMap::new(),
            names: HashMap::new(),
        }
    }

    pub fn next(&self, settings: &Settings, files: &Files, verdicts: &Verdicts) -> Self {
        let mut next =
            Self::bare(settings, self.local.clone(), self.main.clone(), self.budget.clone(), self.credentials.clone());
        let member = files.member_door().map_err(|error| format!("the serving certificate is unusable: {error}"));
        next.member = member.clone().ok();
        next.digest =
            files.orders().map_err(|error| format!("the orders are unreadable: {error}")).and_then(|orders| {
                let credentials = files.credentials(&orders.client_certificate);
                self.credentials.send_replace(credentials.clone().ok());
                next.add_routes(self, &orders, verdicts);
                next.add_tenants(self, &orders, files);
                if orders.is_routing() || !orders.tenants.is_empty() {
                    member?;
                    credentials.map_err(|error| format!("the client certificate is unusable: {error}"))?;
                }
                // Of the file itself, which may have fields that this build does not know.
                files.orders.as_ref().map(sha256_hex).map_err(Clone::clone)
            });
        match &next.digest {
            Ok(digest) => tracing::info!(tenants = next.shares.len(), routes = next.stores.len(), digest, "new orders"),
            Err(reason) => tracing::error!("{reason}"),
        }
        next
    }

    fn store_at(&mut self, before: &Self, shard: &str, urls: &[String]) -> Arc<Store> {
        let new = || Store::remote(urls, &self.credentials.subscribe());
        let entry = self.stores.entry((shard.into(), urls.into()));
        entry.or_insert_with_key(|id| before.stores.get(id).cloned().unwrap_or_else(new)).clone()
    }

    /// A move outranks a route, and a route outranks a home.
    fn add_routes(&mut self, before: &Self, orders: &Shards, verdicts: &Verdicts) {
        let to = |store: &Arc<Store>, revisions| Some(Destination { store: store.clone(), revisions });
        let mut keys: BTreeMap<_, _> = orders.homes.iter().map(|(key, moved)| (key, to(&self.main, *moved))).collect();
        let mut routed = Vec::new();
        for (shard, route) in &orders.routes {
            let store = self.store_at(before, shard, &route.urls);
            routed.extend(route.keys.iter().map(|key| (key, to(&store, route.revisions))));
        }
        for (shard, it) in orders.moves.iter().filter(|(_, it)| it.awaits_verdict()) {
            // It connects ahead of the switch.
            let target =
                if it.to.urls.is_empty() { self.main.clone() } else { self.store_at(before, shard, &it.to.urls) };
            let destination = match verdicts.get(&it.id) {
                Some(Verdict::Free | Verdict::Abandoned) => continue,
                Some(Verdict::Open(revisions)) => to(&target, *revisions),
                Some(Verdict::Held) | None => None,
            };
            routed.retain(|(key, _)| !it.keys.contains(*key));
            routed.extend(it.keys.iter().map(|key| (key, destination.clone())));
        }
        keys.retain(|key, _| routed.iter().all(|(other, _)| other != key));
        let all = keys.into_iter().chain(routed).map(|(key, destination)| (key.trim_end_matches('/'), destination));
        (self.routes, self.is_routing) = (Some(Routes::new(all)), orders.is_routing());
    }

    /// A tenant's CA is the tenant's to get wrong, so a bad one holds up neither others nor the digest.
    fn add_tenants(&mut self, before: &Self, orders: &Shards, files: &Files) {
        for (name, tenant) in &orders.tenants {
            let served = || {
                if let Some((other, _)) = orders.tenants.iter().find(|(other, it)| *other != name && clash(tenant, it))
                {
                    return Err(format!("its prefix, its number or one of its names is also that of {other}"));
                }
                let share = match before.shares.get(name) {
                    Some(share) if share.carries_over_to(tenant) => share.clone(),
                    _ => Arc::new(Share::new(tenant, self.local.store())?),
                };
                share.limits.set_rate(tenant.requests_per_second);
                Ok((files.door(&tenant.certificate, &tenant.client_cas)?, share))
            };
            let served = served().inspect_err(|reason| tracing::error!(tenant = name, reason, "cannot serve")).ok();
            self.names.extend(tenant.names.iter().map(|name| (name.to_ascii_lowercase(), served.clone())));
            self.shares.extend(served.map(|(_, share)| (name.clone(), share)));
        }
    }

    pub fn entry(&self, server_name: Option<&str>, loopback: bool) -> Entry<'_> {
        let direct = server_name.is_some_and(|name| name.ends_with(&peer_name(""))) || (loopback && self.pass_loopback);
        match server_name.and_then(|name| self.names.get(name)) {
            Some(Some((door, share))) => Entry::Tenant(door, share),
            Some(None) => Entry::Refused,
            None if direct || (self.routes.is_some() && !self.is_routing) => Entry::PassedThrough,
            None => Entry::Routed,
        }
    }

    pub fn can_reach_stores(&self) -> bool {
        self.credentials.borrow().is_some()
    }

    pub fn shares(&self) -> impl Iterator<Item = &Arc<Share>> {
        self.shares.values()
    }

    pub fn serves(&self, share: &Arc<Share>) -> bool {
        self.shares().any(|served| Arc::ptr_eq(served, share))
    }
}

fn clash(a: &Tenant, b: &Tenant) -> bool {
    a.number == b.number
        || a.prefix.starts_with(&b.prefix)
        || b.prefix.starts_with(&a.prefix)
        || a.names.iter().any(|name| b.names.iter().any(|other| name.eq_ignore_ascii_case(other)))
}
