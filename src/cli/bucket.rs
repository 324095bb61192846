//! Reading a backup folder from this computer.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;

use super::{Error, session::Session};
use crate::{
    agent::{Catalog, Folder},
    domain::Redacted,
    protocol::StoreOptions,
};

/// Parts of the names of settings that are enough to sign in with.
const KEYS: [&str; 7] = [
    "secret_access_key",
    "service_account_key",
    "account_key",
    "storage_access_key",
    "master_key",
    "sas_",
    "client_secret",
];

/// What is taken from the user's environment, by the URL's scheme.
fn variables(url: &str) -> &'static [&'static str] {
    match url.split_once("://") {
        Some(("gs", _)) => &["GOOGLE_SERVICE_ACCOUNT_KEY"],
        Some(("az", _)) => &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_KEY", "AZURE_STORAGE_ACCOUNT_NAME"],
        _ => &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"],
    }
}

fn mentions(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.to_ascii_lowercase().contains(word))
}

/// Whoever can write the Secret must not get at this computer's files or its user's keys. So the
/// Secret names no file, and chooses no server for keys that are not its own.
fn settle(
    url: &str,
    mut options: StoreOptions,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<StoreOptions, Error> {
    let has_keys = |options: &StoreOptions| options.keys().any(|name| mentions(name, &KEYS));
    if has_keys(&options) {
        options.retain(|name, _| !mentions(name, &["file", "path", "application_credentials"]));
        return Ok(options);
    }
    // These two become part of a host name.
    let is_label = |value: &Redacted| value.expose().trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    options.retain(|name, value| mentions(name, &["region", "account_name"]) && is_label(value));
    for name in variables(url) {
        if let Some(value) = variable(name) {
            options.entry((*name).to_owned()).or_insert(Redacted::new(value));
        }
    }
    if has_keys(&options) {
        return Ok(options);
    }
    let names = variables(url).join(", ");
    Err(Error::Forbidden(format!(
        "the machines read {url} with their own role; set your own keys in those of {names} that apply"
    )))
}

pub async fn list(session: &Session, url: &str, credentials: Option<&String>) -> Result<Catalog, Error> {
    let data = match credentials {
        Some(name) => session.get::<Secret>(name).await?.data.unwrap_or_default(),
        None => BTreeMap::new(),
    };
    let stored = data.into_iter().map(|(name, value)| (name, Redacted::new(String::from_utf8_lossy(&value.0))));
    let options = settle(url, stored.collect(), |name| std::env::var(name).ok().filter(|value| !value.is_empty()))?;
    let mut catalog = Catalog::default();
    catalog.refresh(&Folder::open(url.trim_end_matches('/'), &options)?).await?;
    Ok(catalog)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(stored: &[&str], environment: &[&str]) -> Result<String, Error> {
        let stored = stored.iter().map(|name| ((*name).to_owned(), Redacted::new("x"))).collect();
        let options = settle("s3://bucket", stored, |name| environment.contains(&name).then(|| "own".into()))?;
        Ok(options.into_keys().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_secret_with_keys_is_used_alone_and_names_no_file() {
        let stored = ["AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE"];
        assert_eq!(names(&stored, &["AWS_SESSION_TOKEN"]).unwrap(), "AWS_ENDPOINT_URL AWS_SECRET_ACCESS_KEY");
    }

    #[test]
    fn the_users_own_keys_go_to_no_server_that_the_secret_names() {
        let stored = ["AWS_ENDPOINT_URL", "AWS_REGION"];
        assert_eq!(names(&stored, &["AWS_SECRET_ACCESS_KEY"]).unwrap(), "AWS_REGION AWS_SECRET_ACCESS_KEY");
    }

    #[test]
    fn without_any_key_nothing_is_asked() {
        assert!(matches!(names(&["AWS_REGION"], &[]), Err(Error::Forbidden(text)) if text.contains("own role")));
    }
}
