//! An EtcdShard, and the stores that hold shards.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use capi_etcd::{
    api::names::{condition, secret},
    domain::ports,
    protocol::tls,
};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpStream};
use tokio_rustls::TlsConnector;

use super::{
    Etcd, Identity, Json, Kind, Manifest, Store, aws,
    blocking::call,
    lab, manifest, namespace,
    objects::read_secret,
    refused, say,
    store::{LONG_SECONDS, describe},
    until, within,
};

#[derive(Clone, Copy)]
pub struct Shard {
    pub namespace: &'static str,
    pub name: &'static str,
    pub cluster: &'static str,
    pub resources: &'static [&'static str],
    /// In the default namespace.
    pub store: Store,
    pub wiring: Option<&'static str>,
}

impl Shard {
    /// A shard with the name of its store.
    pub const fn new(cluster: &'static str, resources: &'static [&'static str], store: &'static str) -> Self {
        Self {
            namespace: namespace::DEFAULT,
            name: store,
            cluster,
            resources,
            store: Store { name: store },
            wiring: None,
        }
    }

    /// It asks for an override, which the provider may write.
    pub const fn overriding(self) -> Self {
        Self { wiring: Some("Apply"), ..self }
    }

    /// The manifest of a dedicated store of one member.
    pub fn store_manifest(self) -> Result<Manifest> {
        self.store_manifest_from("standalone")
    }

    pub fn store_manifest_from(self, flavor: &str) -> Result<Manifest> {
        let spec = json!({"clusterName": self.cluster, "role": "Shard", "replicas": 1});
        Ok(Manifest::flavor(self.store.name, flavor)?.etcd(spec).only(&["EtcdCluster", "LabMachineTemplate"]))
    }

    pub fn apply(self) -> Result<()> {
        let mut store = json!({"name": self.store.name});
        if self.namespace != namespace::DEFAULT {
            store["namespace"] = namespace::DEFAULT.into();
        }
        let mut spec = json!({"clusterName": self.cluster, "resources": self.resources, "storeRef": store});
        json_patch::merge(&mut spec, &json!({"controlPlaneWiring": self.wiring}));
        manifest::apply(&[json!({
            "apiVersion": "etcd.cluster.x-k8s.io/v1alpha1",
            "kind": "EtcdShard",
            "metadata": {"namespace": self.namespace, "name": self.name},
            "spec": spec,
        })])?;
        say(format!("applied shard {}/{}", self.namespace, self.name));
        Ok(())
    }

    pub fn object(self) -> Result<Value> {
        namespace::enter(self.namespace, || Kind::ETCD_SHARD.get(self.name))
    }

    /// Checks the reason of the condition Ready and that its message has all of `words`, and returns it.
    pub fn says(self, reason: &str, words: &[&str]) -> Result<String> {
        let object = self.object()?;
        let ready = object.condition(condition::READY);
        let (line, message) = (describe(ready), ready["message"].text());
        ensure!(ready["reason"] == reason && words.iter().all(|word| message.contains(word)), "{line}");
        ensure!(object.is_deleting() || (ready["status"] == "True") == (reason == "Ready"), "{line}");
        Ok(message.to_owned())
    }

    pub fn comes_to_say(self, reason: &str, words: &[&str]) -> Result<String> {
        let what = format!("shard {}/{} says {reason}", self.namespace, self.name);
        match reason {
            "Ready" | "Moving" => within(LONG_SECONDS, &what, || self.says(reason, words)),
            _ => until(&what, || self.says(reason, words)),
        }
    }

    pub fn becomes_ready(self) -> Result<()> {
        self.comes_to_say("Ready", &[]).map(drop)
    }

    pub fn overrides(self) -> Result<String> {
        Ok(self.object()?["status"]["overrides"].as_str().context("it has no overrides")?.to_owned())
    }

    /// It may have gone with its Cluster already.
    pub fn delete(self) -> Result<()> {
        let flags = ["--namespace", self.namespace, "--ignore-not-found", "--wait=false"];
        lab::host(&[&["kubectl", "delete", "etcdshard", self.name], flags.as_slice()].concat())?;
        say(format!("deleted shard {}/{}", self.namespace, self.name));
        Ok(())
    }

    pub fn vanishes(self) -> Result<()> {
        namespace::enter(self.namespace, || {
            within(LONG_SECONDS, &format!("shard {}/{} is gone", self.namespace, self.name), || {
                let Some(object) = Kind::ETCD_SHARD.find(self.name)? else { return Ok(()) };
                bail!(describe(object.condition(condition::READY)))
            })
        })
    }

    /// The client certificate of the Cluster's API servers.
    pub fn identity(self) -> Result<Identity> {
        namespace::enter(self.namespace, || Identity::in_secret(&secret::control_plane_client(self.cluster)))
    }

    /// Connects as the Cluster's API servers do.
    pub fn connect(self) -> Result<Etcd> {
        let cas = namespace::enter(self.namespace, || read_secret(&secret::control_plane_ca(self.cluster), "tls.crt"))?;
        Etcd::connect(self.object()?["status"]["endpoints"][0].text(), &cas, &self.identity()?)
    }

    /// In a shared store, the name that the Cluster dials.
    pub fn tenant_name(self) -> Result<String> {
        Ok(format!("{}.{}.{}", self.name, self.namespace, aws::Site::of(self.store)?.dns_name))
    }

    /// In a shared store, what is in front of its keys.
    pub fn tenant_prefix(self) -> String {
        format!("/tenants/{}/{}/", self.namespace, self.name)
    }
}

impl Store {
    /// Checks that a member ends the handshake of a client that asks for `name` with that certificate.
    pub fn turns_away(self, name: &str, identity: &Identity) -> Result<()> {
        let address = Self::address(self.machines()?.first().context("there is no Machine")?)?;
        let connector = TlsConnector::from(Arc::new(tls::manager_config(&identity.certificate, &identity.key)?));
        let attempt = call(async {
            let stream = TcpStream::connect((address, ports::CLIENT)).await?;
            anyhow::Ok(connector.connect(name.to_owned().try_into()?, stream).await?.read_u8().await?)
        });
        refused(attempt, &["received fatal alert"]).with_context(|| format!("dialling {name}"))
    }
}

impl Etcd {
    /// For the calls that only one scenario makes.
    pub fn ask<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut etcd_client::Client) -> Result<T, etcd_client::Error>,
    ) -> Result<T> {
        call(request(&mut self.client))
    }

    /// Shares the connection.
    pub fn duplicate(&self) -> Self {
        Self { client: self.client.clone() }
    }
}
