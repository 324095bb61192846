//! Reading certificates with OpenSSL, which shares no code with what made them.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
};

use anyhow::{Context, Result};
use capi_etcd::domain::ports;
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::lab;

/// When the first certificate in `pem` expires.
pub fn expiry(pem: &str) -> Result<Timestamp> {
    let printed = lab::host_with_input(&["openssl", "x509", "-noout", "-enddate"], pem)?;
    let date = printed.strip_prefix("notAfter=").context("openssl printed no date")?;
    let date = date.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Offset::UTC.to_timestamp(DateTime::strptime("%b %d %H:%M:%S %Y GMT", date)?)?)
}

/// The alternative names in the certificate that a member shows to a new client.
pub fn names_served_at(member: IpAddr) -> Result<String> {
    let address = SocketAddr::new(member, ports::CLIENT);
    let connect = format!("openssl s_client -connect {address} </dev/null 2>/dev/null");
    lab::host(&["sh", "-c", &format!("{connect} | openssl x509 -noout -ext subjectAltName")])
}

pub fn is_signed_by(certificate: &str, ca: &str) -> Result<bool> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, ca)?;
    let path = file.path().display().to_string();
    match lab::host_with_input(&["openssl", "verify", "-trusted", &path], certificate) {
        Ok(_) => Ok(true),
        Err(error) if error.root_cause().to_string().contains("verification failed") => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn count(bundle: &str) -> usize {
    bundle.matches("BEGIN CERTIFICATE").count()
}
