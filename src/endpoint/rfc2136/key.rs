//! The TSIG key, and what a server says of it. No message quotes the Secret, whose values may have
//! been put under each other's keys.

use base64::{Engine, prelude::BASE64_STANDARD};
use hickory_proto::rr::{
    TSigner,
    rdata::tsig::{TSIG, TsigAlgorithm, TsigError},
};

use super::Site;
use crate::endpoint::{Error, name_server::absolute};

/// How far the clocks may differ. RFC 8945 recommends this.
const FUDGE_SECONDS: u16 = 300;

pub(super) fn signer(site: &Site) -> Result<TSigner, Error> {
    let wrong = |key, needed| Error::Invalid(format!("key `{key}` of the TSIG Secret must hold {needed}"));
    let name = absolute(site.key_name.trim()).ok().filter(|name| !name.is_root());
    let name = name.ok_or_else(|| wrong("name", "the name by which the DNS server knows the key"))?;

    // Tools print long keys in several pieces.
    let text: String = site.secret.expose().split_whitespace().collect();
    let secret = BASE64_STANDARD.decode(text).ok().filter(|secret| !secret.is_empty());
    let secret = secret.ok_or_else(|| wrong("secret", "the key as base64 text, as in the DNS server's key file"))?;

    algorithm(site.algorithm.as_deref().unwrap_or_default())
        .and_then(|algorithm| TSigner::new(secret, algorithm, name, FUDGE_SECONDS).ok())
        .ok_or_else(|| wrong("algorithm", "hmac-sha256, hmac-sha384 or hmac-sha512"))
}

fn algorithm(text: &str) -> Option<TsigAlgorithm> {
    let text = text.trim().trim_end_matches('.').to_ascii_lowercase().replace(['-', '_'], "");
    match text.as_str() {
        "" | "hmacsha256" | "sha256" => Some(TsigAlgorithm::HmacSha256),
        "hmacsha384" | "sha384" => Some(TsigAlgorithm::HmacSha384),
        "hmacsha512" | "sha512" => Some(TsigAlgorithm::HmacSha512),
        _ => None,
    }
}

/// Why the server did not accept a request that was signed at `signed_at`, if its answer says so.
pub(super) fn rejection(server: &str, answer: &TSIG, signed_at: u64) -> Option<Error> {
    Some(Error::Denied(match answer.error? {
        TsigError::BadSig => format!(
            "DNS server {server} says that the TSIG key is wrong (BADSIG); put the server's own text of the key \
             in `secret` of the TSIG Secret"
        ),
        TsigError::BadKey => format!(
            "DNS server {server} does not know the TSIG key (BADKEY); check `name` and `algorithm` in the TSIG Secret"
        ),
        TsigError::BadTime => {
            let theirs = match answer.other[..] {
                [a, b, c, d, e, f] => u64::from_be_bytes([0, 0, a, b, c, d, e, f]),
                _ => answer.time,
            };
            format!(
                "the clocks of DNS server {server} and the manager are {} s apart (BADTIME), and TSIG allows \
                 {FUDGE_SECONDS} s; set them right",
                theirs.abs_diff(signed_at)
            )
        }
        other => format!("DNS server {server} rejected the TSIG signature with error {}", u16::from(other)),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Redacted;

    fn parse(name: &str, algorithm: Option<&str>, secret: &str) -> Result<TSigner, Error> {
        signer(&Site {
            server: "ns.example".into(),
            zone: "example".into(),
            key_name: name.into(),
            algorithm: algorithm.map(Into::into),
            secret: Redacted::new(secret),
        })
    }

    #[test]
    fn the_usual_spellings_and_stray_white_space_are_accepted() {
        for (text, expected) in [
            (None, TsigAlgorithm::HmacSha256),
            (Some("HMAC-SHA256.\n"), TsigAlgorithm::HmacSha256),
            (Some("sha384"), TsigAlgorithm::HmacSha384),
            (Some("HMACSHA512"), TsigAlgorithm::HmacSha512),
        ] {
            let key = parse(" Etcd-Key.\n", text, "c2Vj cmV0\n").unwrap();
            assert_eq!((key.algorithm(), key.key()), (&expected, &b"secret"[..]));
            assert_eq!(key.signer_name().to_ascii(), "etcd-key.");
        }
    }

    #[test]
    fn a_bad_value_is_named_by_its_key_and_never_quoted() {
        for (result, key) in [
            (parse("hush hush", None, "c2VjcmV0"), "`name`"),
            (parse("\n", None, "c2VjcmV0"), "`name`"),
            (parse("k", None, "hush!"), "`secret`"),
            (parse("k", None, ""), "`secret`"),
            (parse("k", Some("hush"), "c2VjcmV0"), "`algorithm`"),
            (parse("k", Some("hmac-md5"), "c2VjcmV0"), "`algorithm`"),
        ] {
            let message = result.err().unwrap().to_string();
            assert!(message.contains(key) && !message.contains("hush"), "{message}");
        }
    }

    #[test]
    fn clock_skew_is_given_in_seconds() {
        let their_time = vec![0, 0, 0, 0, 0x10, 0];
        let answer = TSIG::new(TsigAlgorithm::HmacSha256, 96, 300, vec![], 1, Some(TsigError::BadTime), their_time);
        let message = rejection("ns", &answer, 96).unwrap().to_string();
        assert!(message.contains("clocks of DNS server ns and the manager are 4000 s apart"), "{message}");
    }
}
