//! What a control-plane machine gets beside the proxy's program, while its cluster is migrated.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Error, assignments, gzip, without_comments};
use crate::pki::KeyedCertificate;

const FOLDER: &str = "/etc/capi-etcd/join";

/// What a machine needs in order to run a stacked member, which kubeadm will not start beside external etcd.
pub struct Joining<'a> {
    /// The peer URLs at which it may find the others.
    pub peers: Vec<String>,
    pub ca: &'a KeyedCertificate,
    pub client: &'a KeyedCertificate,
    pub certificates_folder: &'a str,
    pub kubernetes_version: &'a str,
    pub image_repository: Option<&'a str>,
    /// kubeadm's `etcd.local`.
    pub local: Value,
}

/// A command that writes a file. As for the proxy, no input can open a Jinja tag.
pub fn write_file(path: &str, content: &str) -> Result<String, Error> {
    let (content, path) = (STANDARD.encode(gzip(content)?), STANDARD.encode(path));
    Ok(format!(
        "path=$(printf %s {path} | base64 -d)\nprintf %s {content} | base64 -d | zcat | install -D -m 600 /dev/stdin \"$path\"\nsync \"$path\"\n"
    ))
}

impl Joining<'_> {
    fn kubeadm_template(&self) -> String {
        const VERSION: &str = "kubeadm.k8s.io/v1beta4";
        let mut local = self.local.clone();
        let joins = [("initial-cluster", "@CLUSTER@"), ("initial-cluster-state", "existing")];
        let given = local["extraArgs"].as_array().cloned().unwrap_or_default();
        local["extraArgs"] =
            given.into_iter().chain(joins.map(|(name, value)| json!({"name": name, "value": value}))).collect();
        let node = json!({
            "apiVersion": VERSION,
            "kind": "InitConfiguration",
            "nodeRegistration": {"name": "@NAME@"},
            "localAPIEndpoint": {"advertiseAddress": "@ADDRESS@"},
        });
        let cluster = json!({
            "apiVersion": VERSION,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": self.kubernetes_version,
            "imageRepository": self.image_repository.unwrap_or_default(),
            "certificatesDir": self.certificates_folder,
            "etcd": {"local": local},
        });
        format!("---\n{node}\n---\n{cluster}\n")
    }

    pub fn commands(&self) -> Result<String, Error> {
        let variables = assignments(&[("peers", &self.peers.join(" ")), ("certificates", self.certificates_folder)])?;
        let mut commands =
            write_file("/etc/systemd/system/capi-etcd-join.service", include_str!("capi-etcd-join.service"))?;
        for (name, content) in [
            ("join.sh", variables + &without_comments(include_str!("join-stacked.sh"))),
            ("kubeadm.template", self.kubeadm_template()),
            ("ca.crt", self.ca.certificate.clone()),
            ("ca.key", self.ca.key.expose().into()),
            ("client.pem", format!("{}{}", self.client.certificate, self.client.key.expose())),
        ] {
            commands += &write_file(&format!("{FOLDER}/{name}"), &content)?;
        }
        Ok(commands + "systemctl enable --now capi-etcd-join.service\n")
    }
}
