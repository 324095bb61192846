//! Getting into a store from this computer.

use std::{sync::Arc, time::Duration};

use etcd_client::{Certificate, Client, ConnectOptions, Identity, ResponseHeader, TlsOptions};
use jiff::{SignedDuration, Timestamp};

use super::{Error, session::Session, store::Store};
use crate::{
    agent::etcd::{self, READ_TIMEOUT},
    api::{Role, names::secret},
    controller::ClusterCa,
    pki::{Authority, KeyedCertificate, Profile},
    state::trust::Ca,
};

pub const COMMON_NAME: &str = "clusterctl-etcd";
/// A certificate starts a twentieth of its life early, so this also allows for clocks 3 minutes apart.
const VALIDITY: Duration = Duration::from_secs(3600);

pub struct Access {
    pub signer: Arc<Authority>,
    /// The CAs that members' certificates may be from, in PEM.
    pub cas: String,
    pub client: KeyedCertificate,
}

impl Access {
    pub async fn sign(session: &Session, store: &Store) -> Result<Self, Error> {
        Self::sign_for(session, store, COMMON_NAME, VALIDITY).await
    }

    /// Signs with the CA that the state has in force, which members trust in any phase of a rotation.
    pub async fn sign_for(session: &Session, store: &Store, name: &str, validity: Duration) -> Result<Self, Error> {
        let (client, namespace) = (&session.client, &store.namespace);
        let ClusterCa { signer, trusted } = match store.spec.role {
            Role::Shard => session.call(ClusterCa::load(client, namespace, &store.spec.cluster_name)).await?,
            _ => session.call(ClusterCa::of_store(client, namespace, &store.name)).await?.ok_or_else(|| {
                let (state, ca) = (secret::state(&store.name), secret::authority(&store.name, Ca::Main.name()));
                Error::Failed(format!("Secret {ca} does not hold the CA that Secret {state} names, or one is missing"))
            })?,
        };
        let validity = SignedDuration::try_from(validity).map_err(|error| Error::Usage(error.to_string()))?;
        let client = signer.issue(&Profile::client(name, validity), Timestamp::now());
        Ok(Self {
            client: client.map_err(|error| Error::Failed(error.to_string()))?,
            cas: trusted.iter().map(|authority| authority.pair.certificate.as_str()).collect(),
            signer,
        })
    }

    /// A linearizable read, as an agent makes it.
    pub async fn read(&self, url: &str) -> Result<ResponseHeader, String> {
        self.connect(url, None).await.map(|(_, header)| header)
    }

    pub async fn any_member(&self, urls: &[String]) -> Result<Client, String> {
        let mut failure = "it has no member".into();
        for url in urls {
            match self.connect(url, None).await {
                Ok((client, _)) => return Ok(client),
                Err(cause) => failure = cause,
            }
        }
        Err(format!("the store cannot be read from this computer: {failure}"))
    }

    pub async fn connect(&self, url: &str, server_name: Option<String>) -> Result<(Client, ResponseHeader), String> {
        let tls = server_name
            .map_or(TlsOptions::new(), |name| TlsOptions::new().domain_name(name))
            .ca_certificate(Certificate::from_pem(&self.cas))
            .identity(Identity::from_pem(&self.client.certificate, self.client.key.expose()));
        let options = ConnectOptions::new().with_tls(tls).with_connect_timeout(READ_TIMEOUT);
        let connected = etcd::within(READ_TIMEOUT, Client::connect([url], Some(options))).await;
        let mut client = connected.map_err(|error| error.to_string())?;
        etcd::read(&mut client).await.map(|header| (client, header)).map_err(|error| error.to_string())
    }
}
