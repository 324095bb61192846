//! An HTTP proxy that wants a password. Its tunnels end in an HTTPS mirror that has no address of its own.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};

use crate::harness::prelude::*;

pub const MIRROR: &str = "mirror.test";
pub const USER: &str = "machines";
pub const PASSWORD: &str = "s3cret @:/'$";
/// The two, as a client sends them.
const LOGIN: &str = "Basic bWFjaGluZXM6czNjcmV0IEA6Lyck";
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Proxy {
    pub address: SocketAddr,
    pub ca: String,
    /// The path of each file that has been served.
    pub served: mpsc::Receiver<String>,
}

pub fn authority(name: &str) -> Result<(String, Issuer<'static, KeyPair>)> {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok((params.self_signed(&key)?.pem(), Issuer::new(params, key)))
}

impl Proxy {
    pub fn start(folder: PathBuf) -> Result<Self> {
        let ((ca, issuer), key) = (authority("the mirror's CA")?, KeyPair::generate()?);
        let certificate = CertificateParams::new([MIRROR.to_owned()])?.signed_by(&key, &issuer)?;
        let tls = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        let listener = TcpListener::bind((lab::setting("LAB_IPV4")?, 0))?;
        let (address, tls, (log, served)) = (listener.local_addr()?, Arc::new(tls), mpsc::channel());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                match serve(client, tls.clone(), &folder) {
                    Ok(path) => drop(log.send(path)),
                    Err(error) => say(format!("the proxy served nothing: {error:#}")),
                }
            }
        });
        Ok(Self { address, ca, served })
    }
}

/// A client waits for the answer to its head, so nothing is left in the buffer.
fn head(stream: impl Read) -> Result<String> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head)? > 2 {}
    Ok(head)
}

fn serve(mut client: TcpStream, tls: Arc<ServerConfig>, folder: &Path) -> Result<String> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let request = head(&client)?;
    ensure!(request.starts_with(&format!("CONNECT {MIRROR}:443 ")), "it was asked {request:?}");
    ensure!(request.contains(LOGIN), "the password is not in {request:?}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;

    let mut tunnel = StreamOwned::new(ServerConnection::new(tls)?, client);
    let path = head(&mut tunnel)?.split(' ').nth(1).context("there is no request")?.trim_start_matches('/').to_owned();
    let content = fs::read(folder.join(&path)).with_context(|| format!("the bundle has no {path}"))?;
    write!(tunnel, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", content.len())?;
    tunnel.write_all(&content)?;
    tunnel.flush()?;
    // Closing first could reset the connection while the client still reads.
    let _ = tunnel.read(&mut [0]);
    Ok(path)
}
