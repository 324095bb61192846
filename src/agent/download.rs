//! Downloads that are checked against a SHA-256.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use aws_lc_rs::digest;
use reqwest::{Certificate, Client, NoProxy, Proxy, Url};
use rustls::CertificateError;

use super::{Error, files};
use crate::{
    domain::{EtcdVersion, listed_checksum, with_causes},
    protocol::Downloads,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_FILE_BYTES: usize = 512 << 20;
const MAX_SUMS_BYTES: usize = 1 << 20;

/// The file is not synced. On failure, `path` may hold a part of the file, or the wrong one.
pub async fn to_file(url: &str, sha256: &str, settings: &Downloads, path: &Path) -> Result<File, Error> {
    let url = parse(url)?;
    let mut file = File::create(path).map_err(files::at(path))?;
    let (actual, expected) = (fetch(&url, settings, MAX_FILE_BYTES, &mut file).await?, sha256.to_ascii_lowercase());
    if actual != expected {
        return Err(Error::Release(format!("the checksum of {} is {actual}, not {expected}", shown(&url))));
    }
    Ok(file)
}

/// The file beside a release's downloads that has their checksums.
pub fn checksum_list(version: EtcdVersion, arch: &str) -> String {
    if version.is_kine() { format!("sha256sum-{arch}.txt") } else { "SHA256SUMS".into() }
}

/// The checksum of `url` in `list`, the file beside it.
pub async fn checksum(url: &str, list: &str, settings: &Downloads) -> Result<String, Error> {
    let url = parse(url)?;
    let (folder, name) = url.path().rsplit_once('/').unwrap_or_default();
    let mut sums_url = url.clone();
    sums_url.set_path(&format!("{folder}/{list}"));
    let mut sums = Vec::new();
    fetch(&sums_url, settings, MAX_SUMS_BYTES, &mut sums).await?;
    listed_checksum(&String::from_utf8_lossy(&sums), name)
        .ok_or_else(|| Error::Release(format!("{} has no checksum for {name}", shown(&sums_url))))
}

fn parse(url: &str) -> Result<Url, Error> {
    Url::parse(url).map_err(|error| Error::Release(format!("the URL of a download is not valid: {error}")))
}

/// A URL without the parts that may hold credentials.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn client(settings: &Downloads) -> reqwest::Result<Client> {
    let mut client = Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(STALL_TIMEOUT);
    if let Some(proxy) = &settings.proxy {
        let exceptions = NoProxy::from_string(&settings.no_proxy.join(","));
        client = client.proxy(Proxy::all(proxy.expose())?.no_proxy(exceptions));
    }
    client.tls_certs_merge(Certificate::from_pem_bundle(settings.cas.as_bytes())?).build()
}

fn failed(url: &Url, cause: &str) -> String {
    format!("cannot download {}: {cause}", shown(url))
}

/// Adds what to do, where a setting may be the cause.
fn explain(error: reqwest::Error, url: &Url, settings: &Downloads) -> Error {
    let error = error.without_url();
    let text = failed(url, &with_causes(&error));
    if is_untrusted(&error) {
        Error::UntrustedServer(format!("{text}; no trusted CA has signed the server's certificate"))
    } else if error.is_connect() && settings.proxy.is_some() {
        Error::Release(format!("{text}; check spec.downloads.proxy"))
    } else {
        Error::Release(text)
    }
}

fn is_untrusted(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(rustls::Error::InvalidCertificate(fault)) = error.downcast_ref::<rustls::Error>() {
        return matches!(fault, CertificateError::UnknownIssuer | CertificateError::BadSignature);
    }
    match error.downcast_ref::<io::Error>() {
        // Its `source` skips the error that it wraps.
        Some(error) => error.get_ref().is_some_and(|inner| is_untrusted(inner)),
        None => error.source().is_some_and(is_untrusted),
    }
}

/// Returns the SHA-256 of what it wrote.
async fn fetch(url: &Url, settings: &Downloads, limit: usize, sink: &mut impl Write) -> Result<String, Error> {
    let http = |error: reqwest::Error| explain(error, url, settings);
    let response = client(settings).map_err(http)?.get(url.clone()).send().await.map_err(http)?;
    let mut response = response.error_for_status().map_err(http)?;
    let (mut hash, mut size) = (digest::Context::new(&digest::SHA256), 0);
    while let Some(chunk) = response.chunk().await.map_err(http)? {
        size += chunk.len();
        if size > limit {
            return Err(Error::Release(failed(url, &format!("it is larger than {limit} bytes"))));
        }
        hash.update(&chunk);
        sink.write_all(&chunk).map_err(|error| Error::Release(failed(url, &error.to_string())))?;
    }
    Ok(hex::encode(hash.finish()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
        task::JoinHandle,
    };
    use tokio_rustls::TlsAcceptor;

    use super::*;
    use crate::{
        domain::{Redacted, sha256_hex},
        protocol::tls,
    };

    /// Answers one request, and returns its head.
    async fn server(status: &'static str) -> (String, JoinHandle<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let answer = async move {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            stream.write_all(format!("HTTP/1.1 {status}\r\ncontent-length: 4\r\n\r\netcd").as_bytes()).await.unwrap();
            head
        };
        (address, tokio::spawn(answer))
    }

    fn through(proxy: &str) -> Downloads {
        Downloads { proxy: Some(Redacted::new(format!("http://me:s3cret@{proxy}"))), ..Downloads::default() }
    }

    async fn get(url: &str, content: &str, settings: &Downloads) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        to_file(url, &sha256_hex(content), settings, file.path()).await.map_err(|error| error.to_string())?;
        Ok(std::fs::read_to_string(file.path()).unwrap())
    }

    #[tokio::test]
    async fn a_download_goes_through_the_proxy_with_its_password() {
        let (proxy, head) = server("200 OK").await;
        assert_eq!(get("http://mirror.test/etcd", "etcd", &through(&proxy)).await.unwrap(), "etcd");
        let head = head.await.unwrap();
        assert!(head.starts_with("GET http://mirror.test/etcd ") && head.contains("Basic bWU6czNjcmV0"), "{head}");
    }

    #[tokio::test]
    async fn an_exception_is_reached_directly_and_still_checked() {
        let (mirror, head) = server("200 OK").await;
        let settings = Downloads { no_proxy: vec!["127.0.0.1".into()], ..through(&mirror) };
        let error = get(&format!("http://{mirror}/etcd"), "other", &settings).await.unwrap_err();
        assert!(error.starts_with("the checksum of "), "{error}");
        let head = head.await.unwrap();
        assert!(head.starts_with("GET /etcd ") && !head.contains("Basic"), "{head}");
    }

    #[tokio::test]
    async fn a_server_that_no_trusted_ca_has_signed_names_the_setting() {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate = own.cert.pem();
        let config = tls::agent_config(&certificate, &own.signing_key.serialize_pem(), &certificate).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mirror = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            let (stream, _) = listener.accept().await.unwrap();
            let _ = TlsAcceptor::from(Arc::new(config)).accept(stream).await;
        });
        let settings = Downloads { no_proxy: vec!["127.0.0.1".into()], ..through(&mirror) };
        let error = get(&format!("https://{mirror}/etcd"), "etcd", &settings).await.unwrap_err();
        assert!(error.ends_with("so put its CA in spec.downloads.ca"), "{error}");
    }

    #[tokio::test]
    async fn a_refusal_by_the_proxy_names_the_setting_and_no_credentials() {
        let (proxy, _head) = server("407 Proxy Authentication Required").await;
        let error = get("https://you:s3cret@mirror.test/etcd?key=s3cret", "etcd", &through(&proxy)).await.unwrap_err();
        assert!(error.starts_with("cannot download https://mirror.test/etcd: "), "{error}");
        assert!(error.ends_with("check spec.downloads.proxy") && !error.contains("s3cret"), "{error}");
    }
}
