//! Reaching an agent, and enrolment.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Expect, Session, Target};
use crate::{
    domain::{ports, with_causes},
    pki::Profile,
    protocol::{Channel, MAX_MESSAGE_BYTES, ToManager, tls, verify_proof},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A certificate is made for each connection. It lasts this long for the sake of wrong clocks.
const CERTIFICATE_VALIDITY: SignedDuration = SignedDuration::from_hours(24);
/// Room for the greeting of an agent that has no document yet, or of a proxy.
const MAX_UNPROVED_BYTES: usize = 32 * 1024;

pub type Stream = Channel<TlsStream<TcpStream>>;
/// Boxed, since every link has a channel for it, which takes room for 32.
pub type Greeted = Box<(Stream, Session)>;

/// Tries every address at once. The error is the most telling one.
pub async fn dial(target: &Target) -> Result<Greeted, String> {
    let program = target.program;
    let attempts = target.addresses.iter().enumerate().map(|(rank, address)| async move {
        let address = SocketAddr::new(*address, ports::AGENT);
        let stream = connect(program, address).await.map_err(|message| (true, rank, message))?;
        let greeting = greet(target, address.ip(), stream).await;
        greeting.map_err(|cause| (false, rank, format!("its {program} at {address} is refused: {cause}")))
    });
    let mut attempts: FuturesUnordered<_> = attempts.collect();
    let mut failures = Vec::new();
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(connected) => return Ok(connected),
            Err(failure) => failures.push(failure),
        }
    }
    Err(failures.into_iter().min().map_or("it has no address".into(), |(_, _, message)| message))
}

async fn connect(program: &str, address: SocketAddr) -> Result<TcpStream, String> {
    let advice = match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
        Ok(Ok(stream)) => return Ok(stream),
        Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => {
            &format!("nothing listens there; if that lasts, see `journalctl -u capi-etcd-{program}` on the machine")
        }
        _ => "if the machine is up, open that port to the management cluster",
    };
    Err(format!("its {program} is unreachable at {address}; {advice}"))
}

/// The same whichever side has opened the connection.
pub async fn greet(target: &Target, address: IpAddr, stream: TcpStream) -> Result<Greeted, String> {
    let greeting = timeout(HANDSHAKE_TIMEOUT, handshake(target, address, stream)).await;
    greeting.unwrap_or_else(|_| Err("it does not answer".into()))
}

async fn handshake(target: &Target, address: IpAddr, stream: TcpStream) -> Result<Greeted, String> {
    let text = |error: &dyn std::error::Error| with_causes(error);
    stream.set_nodelay(true).map_err(|e| text(&e))?;
    let profile = Profile::client("capi-etcd-manager", CERTIFICATE_VALIDITY);
    let pair = target.control_ca.issue(&profile, Timestamp::now()).map_err(|e| text(&e))?;
    let config = tls::manager_config(&pair.certificate, pair.key.expose()).map_err(|e| text(&e))?;
    let connector = TlsConnector::from(Arc::new(config));
    let stream = connector.connect(address.into(), stream).await.map_err(|e| text(&e))?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = tls::key_fingerprint(certificate.ok_or("it shows no certificate")?).map_err(|e| text(&e))?;
    if matches!(&target.expect, Expect::Key(pinned) if *pinned != key) {
        return Err("its key is not the one pinned at enrolment".into());
    }

    let mut channel = Channel::new(stream);
    if matches!(target.expect, Expect::Token(_)) {
        channel.limit_messages(MAX_UNPROVED_BYTES);
    }
    let ToManager::Hello(hello) = channel.receive().await.map_err(|e| text(&e))? else {
        return Err("it did not greet".into());
    };
    if let Expect::Token(token) = &target.expect
        && !hello.proof.is_some_and(|proof| verify_proof(token, &key, &proof))
    {
        return Err("it did not prove this machine's enrolment token".into());
    }
    channel.limit_messages(MAX_MESSAGE_BYTES);
    let (requests, desired) = (Arc::new(hello.requests), hello.desired.map(Arc::new));
    Ok(Box::new((channel, Session { key, requests, desired, report: hello.report, refusal: None })))
}
