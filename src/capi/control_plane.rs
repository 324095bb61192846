use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use super::items;

const API_SERVER: &str = "/spec/kubeadmConfigSpec/clusterConfiguration/apiServer";
const PATCHES: &str = "/etc/kubernetes/patches";
const PROBES: &str = include_str!("../../config/patches/kube-apiserver-shards+strategic.yaml");

/// A KubeadmControlPlane.
pub struct ControlPlane(pub DynamicObject);

/// The API server's part of a kubeadm configuration.
pub struct ApiServer<'a>(&'a Value);

impl<'a> ApiServer<'a> {
    pub fn of(config: &'a Value) -> Self {
        Self(&config["clusterConfiguration"]["apiServer"])
    }

    fn position(&self, flag: &str) -> Option<usize> {
        items(&self.0["extraArgs"]).position(|argument| argument["name"] == flag)
    }

    pub fn get(&self, flag: &str) -> Option<&'a str> {
        self.0["extraArgs"][self.position(flag)?]["value"].as_str()
    }
}

impl ControlPlane {
    pub const KIND: &str = "KubeadmControlPlane";

    pub fn resource() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("controlplane.cluster.x-k8s.io", "v1beta2", Self::KIND))
    }

    /// The copy of its configuration that each of its machines was made from.
    pub fn config_resource() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("bootstrap.cluster.x-k8s.io", "v1beta2", "KubeadmConfig"))
    }

    pub fn canonical_url(url: &str) -> String {
        url.to_ascii_lowercase().replace(".:", ":")
    }

    pub fn api_server(&self) -> ApiServer<'_> {
        ApiServer::of(&self.0.data["spec"]["kubeadmConfigSpec"])
    }

    /// The JSON patch that gives a flag of the API server this value, or with an empty one drops it.
    pub fn argument_patch(&self, flag: &str, value: &str) -> Vec<Value> {
        let (server, list) = (self.api_server(), format!("{API_SERVER}/extraArgs"));
        let Some(index) = server.position(flag) else {
            return vec![self.append(&list, json!({"name": flag, "value": value}))];
        };
        let argument = format!("{list}/{index}");
        let change = match value {
            "" => self.prune(&argument),
            _ => json!({"op": "add", "path": format!("{argument}/value"), "value": value}),
        };
        vec![json!({"op": "test", "path": format!("{argument}/name"), "value": flag}), change]
    }

    /// An operation that removes an item, and the parents that it would leave empty, which
    /// Cluster API refuses.
    fn prune(&self, mut path: &str) -> Value {
        let is_alone =
            |parent: &Value| parent.as_array().map(Vec::len).or(parent.as_object().map(|o| o.len())) == Some(1);
        while let Some((parent, _)) =
            path.rsplit_once('/').filter(|(parent, _)| self.0.data.pointer(parent).is_some_and(is_alone))
        {
            path = parent;
        }
        json!({"op": "remove", "path": path})
    }

    /// In the form that we publish them. `None` means stacked etcd.
    pub fn endpoints(&self) -> Option<Vec<String>> {
        let external = &self.0.data["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]["external"];
        external
            .is_object()
            .then(|| items(&external["endpoints"]).filter_map(Value::as_str).map(Self::canonical_url).collect())
    }

    pub fn endpoints_patch(endpoints: &[String]) -> Value {
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {"endpoints": endpoints}}}}}})
    }

    /// The JSON patch that has each machine run a script from a Secret before kubeadm. It is empty
    /// if they do already.
    pub fn script_patch(&self, secret: &str, key: &str, default_path: &str) -> Vec<Value> {
        let config = &self.0.data["spec"]["kubeadmConfigSpec"];
        let source = json!({"secret": {"name": secret, "key": key}});
        let path = items(&config["files"]).find(|file| file["contentFrom"] == source).and_then(|f| f["path"].as_str());
        let file = json!({"path": default_path, "permissions": "0600", "contentFrom": source});
        let mut patch = Vec::from_iter(path.is_none().then(|| self.append("/spec/kubeadmConfigSpec/files", file)));
        let path = path.unwrap_or(default_path);
        if !items(&config["preKubeadmCommands"]).filter_map(Value::as_str).any(|command| command.contains(path)) {
            let command = format!("sh {}", shlex::try_quote(path).unwrap_or_default());
            patch.push(self.append("/spec/kubeadmConfigSpec/preKubeadmCommands", command.into()));
        }
        patch
    }

    /// The JSON patch that keeps a shard's outage from failing the API servers' probes. It is empty
    /// if kubeadm is given such a patch already.
    pub fn probes_patch(&self) -> Vec<Value> {
        let config = &self.0.data["spec"]["kubeadmConfigSpec"];
        let mut copy = Self(self.0.clone());
        let mut patch = Vec::new();
        for (stage, other) in [("initConfiguration", "joinConfiguration"), ("joinConfiguration", "initConfiguration")] {
            let named = |stage: &str| config[stage]["patches"]["directory"].as_str();
            let folder = named(stage).or(named(other)).unwrap_or(PATCHES);
            let mut operations = Vec::new();
            if named(stage).is_none() {
                operations.push(copy.add(&format!("/spec/kubeadmConfigSpec/{stage}/patches/directory"), folder.into()));
            }
            let prefix = format!("{}/kube-apiserver", folder.trim_end_matches('/'));
            let is_such = |file: &Value| {
                let is_plain = file["encoding"].is_null();
                let content = file["content"].as_str().filter(|_| is_plain);
                file["path"].as_str().is_some_and(|path| path.starts_with(&prefix))
                    && content.is_none_or(|content| content.contains("exclude=etcd"))
            };
            if !items(&copy.0.data["spec"]["kubeadmConfigSpec"]["files"]).any(is_such) {
                let file = json!({"path": format!("{prefix}-shards+strategic.yaml"), "content": PROBES});
                operations.push(copy.append("/spec/kubeadmConfigSpec/files", file.clone()));
                let files = &mut copy.0.data["spec"]["kubeadmConfigSpec"]["files"];
                *files = items(files).cloned().chain([file]).collect();
            }
            patch.extend(operations);
        }
        patch
    }

    /// An operation that adds to a list, and makes it and its parents if need be. Unlike a merge
    /// patch, it repeats nothing of the user's, which may be secret.
    fn append(&self, list: &str, item: Value) -> Value {
        self.add(&format!("{list}/-"), item)
    }

    fn add(&self, path: &str, mut value: Value) -> Value {
        let mut path = path.to_owned();
        while let Some((parent, field)) =
            path.rsplit_once('/').filter(|(parent, _)| self.0.data.pointer(parent).is_none())
        {
            value = if field == "-" { json!([value]) } else { json!({field: value}) };
            path = parent.to_owned();
        }
        json!({"op": "add", "path": path, "value": value})
    }

    pub fn config(&self) -> &Value {
        &self.0.data["spec"]["kubeadmConfigSpec"]
    }

    /// The message of a condition that is not true.
    pub fn complaint(&self, kind: &str) -> Option<String> {
        let found = items(&self.0.data["status"]["conditions"]).find(|condition| condition["type"] == kind);
        let words = |found: &Value| super::text(&found["message"]).or(super::text(&found["reason"]));
        found
            .is_none_or(|found| found["status"] != "True")
            .then(|| found.and_then(words).unwrap_or("it is unknown".into()))
    }

    pub fn is_initialized(&self) -> bool {
        self.0.data["status"]["initialization"]["controlPlaneInitialized"] == true
    }

    /// While KCP cannot look into the workload cluster, it sets `EtcdClusterHealthy` to Unknown in
    /// every reconcile, for external etcd too, and with the same words as for its own components.
    pub fn resets_etcd_health(&self) -> bool {
        let says = |kind: &str| {
            let condition = items(&self.0.data["status"]["conditions"]).find(|c| c["type"] == kind)?;
            (condition["status"] == "Unknown").then(|| &condition["message"])
        };
        says("EtcdClusterHealthy").is_some_and(|message| says("ControlPlaneComponentsHealthy") == Some(message))
    }

    pub fn rollout_after(&self) -> Option<Timestamp> {
        self.0.data["spec"]["rollout"]["after"].as_str()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_config(config: Value) -> ControlPlane {
        ControlPlane(
            DynamicObject::new("cp", &ControlPlane::resource()).data(json!({"spec": {"kubeadmConfigSpec": config}})),
        )
    }

    #[test]
    fn a_flag_is_added_changed_and_dropped_beside_the_users() {
        let with = |server| with_config(json!({"clusterConfiguration": {"etcd": {}, "apiServer": server}}));
        let (ours, theirs) = (json!({"name": "f", "value": "1"}), json!({"name": "g", "value": "hush"}));
        let added = with_config(json!({"files": []})).argument_patch("f", "1");
        let (path, value) =
            ("/spec/kubeadmConfigSpec/clusterConfiguration", json!({"apiServer": {"extraArgs": [ours]}}));
        assert_eq!(added, [json!({"op": "add", "path": path, "value": value})]);

        let both = with(json!({"extraArgs": [theirs, ours]}));
        let path = format!("{API_SERVER}/extraArgs/1");
        assert_eq!(
            both.argument_patch("f", "2")[1],
            json!({"op": "add", "path": format!("{path}/value"), "value": "2"})
        );
        assert_eq!(both.argument_patch("f", "")[1], json!({"op": "remove", "path": path}));
        assert_eq!(
            with(json!({"extraArgs": [ours]})).argument_patch("f", "")[1],
            json!({"op": "remove", "path": API_SERVER})
        );
    }

    #[test]
    fn the_probes_are_patched_once_and_in_the_users_own_folder() {
        let own =
            json!({"initConfiguration": {"patches": {"directory": "/own/"}}, "joinConfiguration": {"skipPhases": []}});
        for (config, folder) in [(json!({}), PATCHES), (own, "/own/")] {
            let mut control_plane = with_config(config);
            let patch: json_patch::Patch = serde_json::from_value(control_plane.probes_patch().into()).unwrap();
            json_patch::patch(&mut control_plane.0.data, &patch).unwrap();
            let config = &control_plane.0.data["spec"]["kubeadmConfigSpec"];
            let path = format!("{}/kube-apiserver-shards+strategic.yaml", folder.trim_end_matches('/'));
            assert_eq!(config["files"], json!([{"path": path, "content": PROBES}]));
            assert_eq!(config["joinConfiguration"]["patches"]["directory"], folder);
            assert_eq!(json!(control_plane.probes_patch()), json!([]));
        }
    }

    #[test]
    fn a_script_is_added_beside_what_the_user_has() {
        let source = json!({"secret": {"name": "s", "key": "k"}});
        let patch = with_config(json!({"preKubeadmCommands": ["login hush"]})).script_patch("s", "k", "/run.sh");
        let file = json!({"path": "/run.sh", "permissions": "0600", "contentFrom": source});
        let expected = json!([
            {"op": "add", "path": "/spec/kubeadmConfigSpec/files", "value": [file]},
            {"op": "add", "path": "/spec/kubeadmConfigSpec/preKubeadmCommands/-", "value": "sh /run.sh"},
        ]);
        assert_eq!(json!(patch), expected);

        let own =
            json!({"files": [{"path": "/own.sh", "contentFrom": source}], "preKubeadmCommands": ["bash /own.sh"]});
        assert_eq!(json!(with_config(own).script_patch("s", "k", "/run.sh")), json!([]));
    }
}
