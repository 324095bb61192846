//! Certificates: what each kind may do, and when one has to be issued again.

mod authority;

pub use authority::{Authority, KeyedCertificate};

use std::{collections::BTreeSet, net::IpAddr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, pem::parse_x509_pem};

/// No variant holds key material.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificate is not valid PEM or X.509")]
    Unreadable,
    #[error("the key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")]
    UnreadableKey,
    #[error("the key does not belong to the certificate")]
    WrongKey,
    #[error("the certificate is not a CA that may sign certificates")]
    NotACa,
    #[error("the CA's subject repeats an attribute, which is not supported")]
    UnsupportedSubject,
    #[error("cannot sign: {0}")]
    Signing(#[from] rcgen::Error),
}

/// Everything that a certificate says. A signing request contributes only its public key.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub common_name: String,
    pub usage: Usage,
    pub validity: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Usage {
    /// Without names, so that etcd does not check a peer's address against them.
    Client,
    Server {
        names: BTreeSet<String>,
        addresses: BTreeSet<IpAddr>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lifetime {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Lifetime {
    /// Starts a little early, for clocks that are behind.
    fn starting(now: Timestamp, validity: SignedDuration) -> Self {
        let from = now - (validity / 20).min(SignedDuration::from_hours(1));
        Self { from, until: from + validity }
    }

    fn of(certificate: &X509Certificate<'_>) -> Self {
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let validity = certificate.validity();
        Self { from: time(validity.not_before.timestamp()), until: time(validity.not_after.timestamp()) }
    }

    /// Whether a clock that ran ahead has dated it. Much further off, it is `now` that is in doubt, and
    /// a certificate from then could already have expired.
    fn is_early(self, now: Timestamp) -> bool {
        now < self.from && self.from.duration_since(now) < self.until.duration_since(self.from) / 2
    }

    /// Two thirds of the way through, or sooner if `validity` has been shortened since.
    pub fn renew_at(self, validity: SignedDuration) -> Timestamp {
        self.from + self.until.duration_since(self.from).min(validity) * 2 / 3
    }
}

/// Looks into the first certificate of a PEM text.
fn inspect<T>(pem: &str, look: impl FnOnce(&X509Certificate<'_>) -> T) -> Result<T, Error> {
    let (_, block) = parse_x509_pem(pem.as_bytes()).or(Err(Error::Unreadable))?;
    Ok(look(&block.parse_x509().or(Err(Error::Unreadable))?))
}

pub fn lifetime(pem: &str) -> Result<Lifetime, Error> {
    inspect(pem, Lifetime::of)
}

impl Profile {
    pub fn client(common_name: &str, validity: SignedDuration) -> Self {
        Self { common_name: common_name.into(), usage: Usage::Client, validity }
    }

    fn describes(&self, certificate: &X509Certificate<'_>) -> bool {
        let (mut names, mut addresses) = (BTreeSet::new(), BTreeSet::new());
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
            match name {
                GeneralName::DNSName(name) => drop(names.insert((*name).to_owned())),
                GeneralName::IPAddress(bytes) => {
                    addresses.extend(<[u8; 4]>::try_from(*bytes).map(IpAddr::from));
                    addresses.extend(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
                }
                _ => {}
            }
        }
        let usage = if alternatives.is_some() { Usage::Server { names, addresses } } else { Usage::Client };
        let common_name = certificate.subject().iter_common_name().next();
        usage == self.usage && common_name.and_then(|name| name.as_str().ok()) == Some(&self.common_name)
    }
}

#[cfg(test)]
mod tests;
