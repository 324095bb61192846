//! DNS messages to and from one server, over TCP.
//!
//! hickory's client signs no plain query and does not say why a signature was rejected, so
//! messages travel as bytes.

use std::{io, time::Duration};

use hickory_proto::{
    op::{Message, Query},
    rr::{Name, RecordType},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::Error;
use crate::domain::canonical_name;

/// For a connection, and then for each answer.
pub(super) const DNS_TIMEOUT: Duration = Duration::from_secs(5);
const DNS_PORT: u16 = 53;

pub(super) struct NameServer<'a> {
    /// As the spec has it.
    pub(super) address: &'a str,
    stream: TcpStream,
}

impl<'a> NameServer<'a> {
    pub(super) async fn connect(address: &'a str) -> Result<Self, Error> {
        let stream = in_time(address, TcpStream::connect(host_and_port(address)?)).await?;
        Ok(Self { address, stream })
    }

    /// Returns the answer, and its bytes, which are what a signature covers.
    pub(super) async fn exchange(&mut self, request: &Message) -> Result<(Message, Vec<u8>), Error> {
        let address = self.address;
        let bytes = in_time(address, async {
            write_frame(&mut self.stream, &request.to_vec().map_err(io::Error::other)?).await?;
            read_frame(&mut self.stream).await
        })
        .await?;
        match Message::from_vec(&bytes) {
            Ok(answer) if answer.id == request.id => Ok((answer, bytes)),
            _ => Err(Error::Unavailable(format!(
                "DNS server {address} sent something that is not a DNS answer; check its address and port"
            ))),
        }
    }
}

pub(super) async fn write_frame(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}

pub(super) async fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn in_time<T>(address: &str, call: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    let problem = match tokio::time::timeout(DNS_TIMEOUT, call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => "closed the connection".into(),
        Ok(Err(error)) => format!("is unreachable: {error}"),
        Err(_) => format!("did not answer within {} s", DNS_TIMEOUT.as_secs()),
    };
    Err(Error::Unavailable(format!(
        "DNS server {address} {problem}; check that it runs and takes TCP from the management cluster"
    )))
}

pub(super) fn host_and_port(address: &str) -> Result<(&str, u16), Error> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok().filter(|port| *port != 0)),
        _ => (address, Some(DNS_PORT)),
    };
    let port = port.ok_or_else(|| Error::Invalid(format!("DNS server {address} needs a port from 1 to 65535")))?;
    Ok((host.trim_start_matches('[').trim_end_matches(']'), port))
}

pub(super) fn absolute(name: &str) -> Result<Name, Error> {
    Name::from_ascii(format!("{}.", canonical_name(name)))
        .map_err(|error| Error::Invalid(format!("{name} is not a valid DNS name: {error}")))
}

/// A name as users write it.
pub(super) fn plain(name: &Name) -> String {
    if name.is_root() { ".".into() } else { canonical_name(&name.to_ascii()) }
}

pub(super) fn question(name: &Name, kind: RecordType) -> Message {
    let mut message = Message::query();
    message.add_query(Query::query(name.clone(), kind));
    message
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[test]
    fn the_port_is_optional_for_names_and_both_families() {
        assert_eq!(host_and_port("ns.example"), Ok(("ns.example", 53)));
        assert_eq!(host_and_port("192.0.2.1:5353"), Ok(("192.0.2.1", 5353)));
        assert_eq!(host_and_port("[2001:db8::1]"), Ok(("2001:db8::1", 53)));
        assert_eq!(host_and_port("[2001:db8::1]:54"), Ok(("2001:db8::1", 54)));
        assert!(matches!(host_and_port("ns.example:65536"), Err(Error::Invalid(_))));
    }

    #[tokio::test]
    async fn a_server_that_is_silent_or_hangs_up_is_named() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let mut server = NameServer::connect(&address).await.unwrap();
        let (mut accepted, _) = listener.accept().await.unwrap();
        let request = question(&absolute("e.example").unwrap(), RecordType::A);

        tokio::time::pause();
        let silent = server.exchange(&request).await.unwrap_err().to_string();
        assert!(silent.starts_with(&format!("DNS server {address} did not answer within")), "{silent}");

        tokio::time::resume();
        accepted.shutdown().await.unwrap();
        let closed = server.exchange(&request).await.unwrap_err().to_string();
        assert!(closed.starts_with(&format!("DNS server {address} closed the connection")), "{closed}");
    }
}
