//! TLS on both sides of the gateway.

use std::sync::Arc;

use rustls::{
    ClientConfig, Error, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, UnixTime},
    server::{NoServerSessionStorage, WebPkiClientVerifier, danger::ClientCertVerifier},
};

use crate::protocol::tls::{certificates, private_key, roots};

pub const H2: &[u8] = b"h2";

/// A serving certificate, and the CAs whose clients get in.
#[derive(Clone)]
pub struct Door {
    pub config: Arc<ServerConfig>,
    verifier: Arc<dyn ClientCertVerifier>,
    client_cas: Arc<str>,
}

/// What a client proved at a door.
pub struct Caller {
    chain: Vec<CertificateDer<'static>>,
    at: UnixTime,
    client_cas: Arc<str>,
}

impl Door {
    pub fn new(certificate: &str, key: &str, client_cas: &str) -> Result<Self, Error> {
        let provider = Arc::new(default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots(client_cas)?.into(), provider.clone())
            .build()
            .map_err(|error| Error::General(error.to_string()))?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.clone())
            .with_single_cert(certificates(certificate)?, private_key(key)?)?;
        config.alpn_protocols = vec![H2.into(), b"http/1.1".into()];
        // A resumed session shows no certificate.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { config: Arc::new(config), verifier, client_cas: client_cas.into() })
    }

    pub fn caller(&self, chain: Option<&[CertificateDer<'static>]>) -> Caller {
        Caller { chain: chain.unwrap_or_default().to_vec(), at: UnixTime::now(), client_cas: self.client_cas.clone() }
    }

    /// Whether the caller's CA is still trusted. As with etcd, a connection may outlive its certificate.
    pub fn still_admits(&self, caller: &Caller) -> bool {
        self.client_cas == caller.client_cas
            || (caller.chain.split_first())
                .is_some_and(|(leaf, rest)| self.verifier.verify_client_cert(leaf, rest, caller.at).is_ok())
    }
}

pub fn client_config(certificate: &str, key: &str, server_cas: &str) -> Result<Arc<ClientConfig>, Error> {
    let mut config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(server_cas)?)
        .with_client_auth_cert(certificates(certificate)?, private_key(key)?)?;
    config.alpn_protocols = vec![H2.into()];
    Ok(Arc::new(config))
}
