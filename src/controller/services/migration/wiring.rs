//! The shapes that a KubeadmControlPlane has before, during and after a migration. Nothing here does I/O.

use serde_json::{Value, json};

use crate::{
    api::{EtcdClusterSpec, names::secret},
    bootstrap::PROXY_INSTALLER_PATH,
    capi::ApiServer,
    domain::ports,
    plan::migration::Shape,
    state::migration::Way,
};

const BRIDGE_INSTALLER_PATH: &str = "/etc/capi-etcd/install-bridge.sh";
pub const SERVERS_FLAG: &str = "etcd-servers";
pub const CAS_FLAG: &str = "etcd-cafile";
const BRIDGE_CAS: &str = "capi-etcd-bridge-ca.crt";
const ARGUMENTS: [&str; 3] = ["clusterConfiguration", "apiServer", "extraArgs"];
const ETCD_DEFAULT_QUOTA: u64 = 2 << 30;

/// All of its methods take or give a `kubeadmConfigSpec`.
pub struct Wiring<'a> {
    pub store: &'a str,
    pub spec: &'a EtcdClusterSpec,
    pub way: &'a Way,
    /// The key of the copy.
    pub copy: String,
}

pub fn is_stacked(config: &Value) -> bool {
    !config["clusterConfiguration"]["etcd"]["external"].is_object()
}

pub fn certificates_folder(config: &Value) -> &str {
    config["clusterConfiguration"]["certificatesDir"].as_str().unwrap_or("/etc/kubernetes/pki").trim_end_matches('/')
}

/// kubeadm mounts this folder into the API server.
pub fn bridge_cas_path(config: &Value) -> String {
    format!("{}/{BRIDGE_CAS}", certificates_folder(config))
}

pub fn prefix(config: &Value) -> String {
    format!("/{}/", ApiServer::of(config).get("etcd-prefix").unwrap_or("registry").trim_matches('/'))
}

fn bridge_url() -> String {
    format!("https://127.0.0.1:{}", ports::BRIDGE)
}

fn commands(config: &Value) -> impl Iterator<Item = &str> {
    config["preKubeadmCommands"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub fn has_bridge(config: &Value) -> bool {
    commands(config).any(|command| command.contains(BRIDGE_INSTALLER_PATH))
}

fn add(config: &mut Value, list: &[&str], item: Value) {
    let list = list.iter().fold(config, |parent, field| &mut parent[field]);
    let mut items = list.as_array().cloned().unwrap_or_default();
    items.extend((!items.contains(&item)).then_some(item));
    *list = items.into();
}

/// Cluster API refuses an empty list or object, so those go too.
fn remove(parent: &mut Value, list: &[&str], is_it: &dyn Fn(&Value) -> bool) {
    let Some((field, rest)) = list.split_first() else {
        return parent.as_array_mut().into_iter().for_each(|items| items.retain(|item| !is_it(item)));
    };
    let Some(child) = parent.get_mut(field) else { return };
    remove(child, rest, is_it);
    if *child == json!([]) || *child == json!({}) {
        parent.as_object_mut().into_iter().for_each(|fields| drop(fields.remove(*field)));
    }
}

fn source(secret: &str) -> Value {
    json!({"secret": {"name": secret, "key": secret::PROXY_KEY}})
}

fn script_path(config: &Value, secret: &str) -> Option<String> {
    let file = config["files"].as_array()?.iter().find(|file| file["contentFrom"] == source(secret))?;
    file["path"].as_str().map(str::to_owned)
}

fn add_script(config: &mut Value, secret: &str, default_path: &str, command: impl Fn(&str) -> String) {
    let path = script_path(config, secret).unwrap_or_else(|| {
        add(config, &["files"], json!({"path": default_path, "permissions": "0600", "contentFrom": source(secret)}));
        default_path.into()
    });
    if !commands(config).any(|command| command.contains(&path)) {
        add(config, &["preKubeadmCommands"], command(&shlex::try_quote(&path).unwrap_or_default()).into());
    }
}

fn remove_script(config: &mut Value, secret: &str, default_path: &str) {
    let path = script_path(config, secret).unwrap_or(default_path.into());
    remove(config, &["files"], &|file| file["contentFrom"] == source(secret));
    remove(config, &["preKubeadmCommands"], &|command| command.as_str().is_some_and(|text| text.contains(&path)));
}

impl Wiring<'_> {
    /// A stacked member belongs to one copy, so with another copy the machines must be made again.
    fn bridge_command(&self) -> String {
        let copy = if self.way.is_leaving() { self.copy.as_str() } else { "" };
        format!("sh {BRIDGE_INSTALLER_PATH} {copy}").trim_end().into()
    }

    pub fn is_bridged(&self, config: &Value) -> bool {
        commands(config).any(|command| command == self.bridge_command())
            && ApiServer::of(config).get(SERVERS_FLAG) == Some(&bridge_url())
    }

    pub fn shaped(&self, config: &Value, shape: Shape) -> Value {
        let mut config = config.clone();
        match (shape, self.way.is_leaving()) {
            (Shape::Bridged, _) => self.bridge(&mut config),
            (Shape::Before, false) => self.unbridge(&mut config),
            (Shape::Before, true) | (Shape::After, false) => self.lead_to_store(&mut config),
            (Shape::After, true) => self.stack(&mut config),
        }
        config
    }

    /// What the policy is to keep in that shape, against a source that does not have it yet.
    pub fn kept(&self, config: &Value, shape: Shape) -> String {
        match shape {
            Shape::Bridged => [BRIDGE_INSTALLER_PATH, &bridge_url(), BRIDGE_CAS].join(","),
            Shape::After if !self.way.is_leaving() => {
                let installer = script_path(&self.shaped(config, shape), &secret::proxy(self.store));
                self.spec.endpoint.urls().into_iter().chain(installer).collect::<Vec<_>>().join(",")
            }
            Shape::Before | Shape::After => String::new(),
        }
    }

    fn bridge(&self, config: &mut Value) {
        let wanted = self.bridge_command();
        let is_outdated = |text: &str| text.contains(BRIDGE_INSTALLER_PATH) && text != wanted;
        remove(config, &["preKubeadmCommands"], &|command| command.as_str().is_some_and(is_outdated));
        add_script(config, &secret::bridge(self.store), BRIDGE_INSTALLER_PATH, |_| wanted.clone());
        add(config, &ARGUMENTS, json!({"name": SERVERS_FLAG, "value": bridge_url()}));
        match self.way {
            Way::FromStacked => {}
            Way::FromExternal(_) => {
                let path = bridge_cas_path(config);
                add(config, &ARGUMENTS, json!({"name": CAS_FLAG, "value": path}));
            }
            // The stacked member takes the proxy's port, and kubeadm checks the endpoints.
            Way::ToStacked => {
                remove_script(config, &secret::proxy(self.store), PROXY_INSTALLER_PATH);
                config["clusterConfiguration"]["etcd"]["external"]["endpoints"] = json!([bridge_url()]);
            }
        }
    }

    fn unbridge(&self, config: &mut Value) {
        let (had_settings, ours) =
            (config["clusterConfiguration"].is_object(), [bridge_url(), bridge_cas_path(config)]);
        remove_script(config, &secret::bridge(self.store), BRIDGE_INSTALLER_PATH);
        remove(config, &ARGUMENTS, &|argument| ours.iter().any(|value| argument["value"] == *value));
        // With no settings at all, Cluster API would leave the bridge's in the workload cluster's kubeadm-config.
        if had_settings && config["clusterConfiguration"].is_null() {
            config["clusterConfiguration"] = json!({"etcd": {"local": {"dataDir": "/var/lib/etcd"}}});
        }
    }

    fn lead_to_store(&self, config: &mut Value) {
        self.unbridge(config);
        let folder = certificates_folder(config).to_owned();
        let etcd = &mut config["clusterConfiguration"]["etcd"];
        if !etcd["external"].is_object() {
            *etcd = json!({"external": {
                "caFile": format!("{folder}/etcd/ca.crt"),
                "certFile": format!("{folder}/apiserver-etcd-client.crt"),
                "keyFile": format!("{folder}/apiserver-etcd-client.key"),
            }});
        }
        etcd["external"]["endpoints"] = json!(self.spec.endpoint.urls());
        if self.spec.endpoint.is_proxied() {
            add_script(config, &secret::proxy(self.store), PROXY_INSTALLER_PATH, |path| format!("sh {path}"));
        }
    }

    /// kubeadm's `etcd.local`, with room for all that the store has room for.
    pub fn local(&self) -> Value {
        let (mut local, quota) = (json!({"dataDir": "/var/lib/etcd"}), self.spec.etcd.quota.0);
        if quota > ETCD_DEFAULT_QUOTA {
            local["extraArgs"] = json!([{"name": "quota-backend-bytes", "value": quota.to_string()}]);
        }
        local
    }

    fn stack(&self, config: &mut Value) {
        self.unbridge(config);
        remove_script(config, &secret::proxy(self.store), PROXY_INSTALLER_PATH);
        if !is_stacked(config) {
            config["clusterConfiguration"]["etcd"] = json!({"local": self.local()});
        }
    }

    /// What the object's source needs once the migration is through, as lines for a person. It quotes nothing of the user's.
    pub fn advice(&self, config: &Value) -> Vec<String> {
        let (after, proxy) = (self.shaped(config, Shape::After), secret::proxy(self.store));
        let mut lines = vec![format!("set clusterConfiguration.etcd to {}", after["clusterConfiguration"]["etcd"])];
        match script_path(&after, &proxy) {
            Some(path) => lines.extend([
                format!("add to files {}", json!({"path": path, "permissions": "0600", "contentFrom": source(&proxy)})),
                format!("add to preKubeadmCommands \"sh {path}\""),
            ]),
            None if self.spec.endpoint.is_proxied() => {
                lines.push(format!("remove the file from Secret {proxy}, and the preKubeadmCommand that runs it"));
            }
            None => {}
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(more: Value) -> EtcdClusterSpec {
        let template = json!({"infrastructureRef": {"apiGroup": "g", "kind": "KTemplate", "name": "t"}});
        let mut spec = json!({"clusterName": "prod", "version": "v3.6.17", "machineTemplate": template});
        json_patch::merge(&mut spec, &more);
        serde_json::from_value(spec).unwrap()
    }

    fn shaped(spec: &EtcdClusterSpec, way: &Way, config: &Value, shapes: &[Shape]) -> Value {
        let wiring = Wiring { store: "prod", spec, way, copy: "/copy/1".into() };
        shapes.iter().fold(config.clone(), |config, shape| {
            let once = wiring.shaped(&config, *shape);
            assert_eq!(wiring.shaped(&once, *shape), once, "{shape:?} would roll the control plane again");
            assert_eq!(wiring.is_bridged(&once), *shape == Shape::Bridged);
            once
        })
    }

    fn users() -> Value {
        let server = json!({"extraArgs": [{"name": "etcd-servers-overrides", "value": "/events#https://events:2379"}]});
        json!({"files": [{"path": "/a", "content": "b"}], "preKubeadmCommands": ["c"], "clusterConfiguration": {"apiServer": server}})
    }

    #[test]
    fn calling_it_off_leaves_the_control_plane_as_it_was() {
        let (spec, undone) = (spec(json!({})), [Shape::Bridged, Shape::Before]);
        let adopted = shaped(&spec, &Way::FromStacked, &users(), &[Shape::Bridged, Shape::After]);
        let external = json!({"clusterConfiguration": {"etcd": {"external": {"endpoints": ["https://old:2379"]}}}});
        for (way, config) in
            [(Way::FromStacked, users()), (Way::FromExternal("s".into()), external), (Way::ToStacked, adopted)]
        {
            assert_eq!(shaped(&spec, &way, &config, &undone), config, "{way:?}");
        }
    }

    #[test]
    fn a_control_plane_that_had_no_settings_keeps_one_so_that_kubeadm_forgets_the_bridge() {
        let undone = shaped(&spec(json!({})), &Way::FromStacked, &json!({}), &[Shape::Bridged, Shape::Before]);
        assert_eq!(undone, json!({"clusterConfiguration": {"etcd": {"local": {"dataDir": "/var/lib/etcd"}}}}));
    }

    #[test]
    fn there_and_back_keeps_all_of_the_users_and_gives_stacked_etcd_the_stores_quota() {
        let (spec, whole) = (spec(json!({"etcd": {"quota": "8Gi"}})), [Shape::Bridged, Shape::After]);
        let adopted = shaped(&spec, &Way::FromStacked, &users(), &whole);
        assert_eq!(adopted["preKubeadmCommands"], json!(["c", "sh /etc/capi-etcd/install-proxy.sh"]));
        let (mut wanted, quota) = (users(), json!([{"name": "quota-backend-bytes", "value": "8589934592"}]));
        wanted["clusterConfiguration"]["etcd"] = json!({"local": {"dataDir": "/var/lib/etcd", "extraArgs": quota}});
        assert_eq!(shaped(&spec, &Way::ToStacked, &adopted, &whole), wanted);
    }

    #[test]
    fn only_on_the_way_back_does_another_copy_need_other_machines() {
        let spec = spec(json!({}));
        for (way, serves_both) in [(Way::FromStacked, true), (Way::ToStacked, false)] {
            let bridged = shaped(&spec, &way, &users(), &[Shape::Bridged]);
            let next = Wiring { store: "prod", spec: &spec, way: &way, copy: "/copy/2".into() };
            assert_eq!(next.is_bridged(&bridged), serves_both);
            assert_eq!(commands(&next.shaped(&bridged, Shape::Bridged)).count(), 2);
        }
    }
}
