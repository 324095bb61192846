//! Mutual TLS to a server that a Secret names.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::{Client, Config};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;

use crate::domain::Redacted;

#[derive(Clone, PartialEq)]
pub struct Login {
    pub server: String,
    pub cas: String,
    pub certificate: String,
    pub key: Redacted,
}

pub fn kubeconfig_secret(cluster: &str) -> String {
    format!("{cluster}-kubeconfig")
}

impl Login {
    /// Takes only inline data. A whole kubeconfig could make the manager run a command or read a file.
    pub fn from_kubeconfig(kubeconfig: &str) -> Option<Self> {
        let config: Value = serde_saphyr::from_str(kubeconfig).ok()?;
        let (cluster, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
        let decoded = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok();
        Some(Self {
            server: cluster["server"].as_str().filter(|server| server.starts_with("https://"))?.to_owned(),
            cas: decoded(&cluster["certificate-authority-data"])?,
            certificate: decoded(&user["client-certificate-data"])?,
            key: Redacted::new(decoded(&user["client-key-data"])?),
        })
    }

    /// It makes each request once.
    pub fn client(&self) -> Option<Client> {
        let mut config = Config::new(self.server.parse().ok()?);
        config.root_cert =
            Some(CertificateDer::pem_slice_iter(self.cas.as_bytes()).flatten().map(|ca| ca.to_vec()).collect());
        config.auth_info.client_certificate_data = Some(STANDARD.encode(&self.certificate));
        config.auth_info.client_key_data = Some(STANDARD.encode(self.key.expose()).into());
        config.default_retry = false;
        Client::try_from(config).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(server: &str, user: Value) -> Option<Login> {
        let cluster = json!({"server": server, "certificate-authority-data": STANDARD.encode("ca")});
        Login::from_kubeconfig(&json!({"clusters": [{"cluster": cluster}], "users": [{"user": user}]}).to_string())
    }

    #[test]
    fn only_https_with_an_inline_certificate_and_key_is_taken() {
        let inline =
            json!({"client-certificate-data": STANDARD.encode("crt"), "client-key-data": STANDARD.encode("key")});
        let login = read("https://api.invalid", inline.clone()).unwrap();
        assert_eq!([login.cas.as_str(), login.certificate.as_str(), login.key.expose()], ["ca", "crt", "key"]);

        assert!(read("http://api.invalid", inline).is_none());
        for user in [
            json!({"exec": {"command": "credential-helper"}}),
            json!({"auth-provider": {"name": "oidc"}}),
            json!({"client-certificate": "admin.crt", "client-key": "admin.key"}),
            json!({"tokenFile": "token"}),
        ] {
            assert!(read("https://api.invalid", user.clone()).is_none(), "{user}");
        }
    }
}
