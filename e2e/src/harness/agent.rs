//! Dialling a lab machine's TLS ports with a chosen client certificate.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, bail};
use capi_etcd::{
    api::names::secret,
    domain::ports,
    protocol::{Channel, FrameError, Hello, ToAgent, ToManager, tls},
};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, Issuer, KeyPair};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Identity, Store, blocking::call, refused};

impl Identity {
    /// A client certificate that no CA has signed.
    pub fn stranger() -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: client().self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A client certificate from the store's control CA, as the manager has.
    pub fn manager(store: Store) -> Result<Self> {
        let ca = Self::in_secret(&secret::authority(store.name, "control"))?;
        let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
        let key = KeyPair::generate()?;
        Ok(Self { certificate: client().signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn client() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    parameters
}

async fn dial(address: SocketAddr, identity: &Identity) -> Result<TlsStream<TcpStream>> {
    let config = tls::manager_config(&identity.certificate, &identity.key)?;
    let stream = TcpStream::connect(address).await?;
    Ok(TlsConnector::from(Arc::new(config)).connect(address.ip().into(), stream).await?)
}

/// In TLS 1.3 the server's verdict on a client comes after the handshake, with the first read.
pub fn turns_away(address: IpAddr, port: u16, identity: &Identity) -> Result<()> {
    let attempt = call(async {
        let mut stream = dial((address, port).into(), identity).await?;
        anyhow::Ok(stream.read_u8().await?)
    });
    refused(attempt, &["received fatal alert"])
}

pub fn hello(address: IpAddr, identity: &Identity) -> Result<Box<Hello>> {
    call(async {
        let stream = dial((address, ports::AGENT).into(), identity).await?;
        match Channel::new(stream).receive::<ToManager>().await? {
            ToManager::Hello(hello) => Ok(hello),
            other => bail!("the agent began with {other:?}"),
        }
    })
}

/// Sends a message that has no answer. The other side hangs up only once it has dealt with it.
pub fn tell(address: IpAddr, identity: &Identity, message: &ToAgent) -> Result<()> {
    call(async {
        let mut stream = dial((address, ports::AGENT).into(), identity).await?;
        let mut channel = Channel::new(&mut stream);
        channel.receive::<ToManager>().await?;
        channel.send(message).await?;
        stream.shutdown().await?;
        while stream.read(&mut [0; 4096]).await.is_ok_and(|count| count > 0) {}
        anyhow::Ok(())
    })
}

/// Sends one message of any size, and returns the agent's answer to a document, or `None` if it
/// hangs up without one.
pub fn ask(address: IpAddr, identity: &Identity, message: &Value) -> Result<Option<ToManager>> {
    let body = message.to_string().into_bytes();
    let frame = [u32::try_from(body.len())?.to_be_bytes().to_vec(), body].concat();
    call(async {
        let mut stream = dial((address, ports::AGENT).into(), identity).await?;
        if stream.write_all(&frame).await.is_err() || stream.flush().await.is_err() {
            return Ok(None);
        }
        let mut channel = Channel::new(stream);
        loop {
            match channel.receive::<ToManager>().await {
                Ok(answer @ ToManager::Holding { .. }) => return Ok(Some(answer)),
                Ok(_) => {}
                Err(FrameError::Closed | FrameError::Io(_)) => return Ok(None),
                Err(error) => bail!(error),
            }
        }
    })
}
