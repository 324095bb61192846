//! Opening the control stream from a machine that the manager has no route to.
//!
//! The machine connects and sends a [`Call`] in the clear. From then on the connection is like one
//! that the manager has dialled: the machine is the TLS server, and the call itself proves nothing.

use std::{io, net::IpAddr};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const MAX_CALL_BYTES: usize = 512;

/// Where to call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallOut {
    /// The manager, as host:port.
    pub manager: String,
    /// The instance ID of the store.
    pub store: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub store: String,
    pub caller: Caller,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Caller {
    /// By the name of its Machine.
    Agent(String),
    /// By its own end of the connection, since it does not know its Machine.
    Proxy(IpAddr),
    /// By its machine's host name, if the Machine does not list that address.
    ProxyOn(String),
}

impl Caller {
    /// A host and its Machine may differ on the domain, and on capitals.
    pub fn proxy_on(host: &str) -> Self {
        Self::ProxyOn(host.split('.').next().unwrap_or_default().to_ascii_lowercase())
    }
}

impl Call {
    pub async fn send(&self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        let length = u32::try_from(text.len()).map_err(io::Error::other)?;
        stream.write_all(&[&length.to_be_bytes(), &text[..]].concat()).await
    }

    /// Reads no byte past the call, since the TLS handshake follows it.
    pub async fn receive(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let length = stream.read_u32().await? as usize;
        if length > MAX_CALL_BYTES {
            return Err(io::Error::other(format!("a call is larger than the limit of {MAX_CALL_BYTES} bytes")));
        }
        let mut text = vec![0; length];
        stream.read_exact(&mut text).await?;
        Ok(serde_json::from_slice(&text)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_is_read_up_to_its_limit_and_refused_unread_past_it() {
        let call = |length| Call { store: "s".repeat(length), caller: Caller::Agent("machine".into()) };
        let room = MAX_CALL_BYTES - serde_json::to_vec(&call(0)).unwrap().len();
        let mut wire = Vec::new();
        call(room).send(&mut wire).await.unwrap();
        call(room + 1).send(&mut wire).await.unwrap();

        let mut rest = &wire[..];
        assert_eq!(Call::receive(&mut rest).await.unwrap(), call(room));
        let refusal = Call::receive(&mut rest).await.unwrap_err();
        assert_eq!(refusal.to_string(), "a call is larger than the limit of 512 bytes");
        assert_eq!(rest.len(), MAX_CALL_BYTES + 1);
    }
}
