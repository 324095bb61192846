//! Reading certificates with OpenSSL, which shares no code with what made them.

use std::fs;

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::lab;

/// When the first certificate in `pem` expires.
pub fn expiry(pem: &str) -> Result<Timestamp> {
    let printed = lab::host_with_input(&["openssl", "x509", "-noout", "-enddate"], pem)?;
    let date = printed.strip_prefix("notAfter=").context("openssl printed no date")?;
    let date = date.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Offset::UTC.to_timestamp(DateTime::strptime("%b %d %H:%M:%S %Y GMT", date)?)?)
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
