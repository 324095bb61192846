//! The Secret that names kine's database. The membership holds only an ID for its content.

use k8s_openapi::api::core::v1::Secret;

use crate::{
    api::{Obstacle, Reason},
    controller::{
        runtime::error::Error,
        scope::{
            Scope,
            secrets::{self, Secrets},
        },
    },
    domain::Redacted,
    link::Sessions,
    protocol::{Database, Databases},
    state::{MachineState, State},
};

/// kine's other drivers, and its default, would keep data on a machine that may be replaced.
const SCHEMES: [&str; 3] = ["postgres", "postgresql", "mysql"];

/// The Secret's content under its ID, or why it cannot be used. etcd has none.
pub struct Wanted(Option<Result<(String, Database), Obstacle>>);

impl Wanted {
    pub async fn read(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State) -> Result<Self, Error> {
        let Some(kine) = &scope.etcd.spec.kine else { return Ok(Self(None)) };
        let name = &kine.database_secret_name;
        let parsed = secrets.get(name).await?.ok_or_else(|| "does not exist".to_owned()).and_then(parse);
        Ok(Self(Some(match parsed {
            // Keyed, so that the ID is no way to try passwords. No machine's name has a slash.
            Ok(database) => Ok((state.token(&format!("/{}", serde_json::json!(database))).expose().into(), database)),
            Err(cause) => {
                Err((Reason::InvalidDatabase, format!("Secret {name}, named in spec.kine.databaseSecretName, {cause}")))
            }
        })))
    }

    /// Without a usable Secret, what runs is what is wanted.
    pub fn id(&self, state: &State) -> Option<String> {
        let mut voters = state.membership.machines.values().filter(|record| record.role.is_voter());
        match self.0.as_ref()? {
            Ok((id, _)) => Some(id.clone()),
            Err(_) => voters.find_map(|record| record.order.process.database.clone()),
        }
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        self.0.as_ref()?.as_ref().err().cloned()
    }

    /// The Secret's earlier content lives on only in the documents that agents hold.
    pub fn with_held(&self, sessions: &Sessions) -> Databases {
        let held = sessions.values().flatten().filter_map(|session| session.desired.as_ref());
        held.flat_map(|held| held.databases.clone()).chain(self.0.clone().and_then(Result::ok)).collect()
    }
}

pub fn needed_by(record: &MachineState, known: &Databases) -> Databases {
    let processes = [&record.order.process].into_iter().chain(&record.fallback).filter(|_| record.role.is_live());
    let ids = processes.filter_map(|process| process.database.as_ref());
    ids.filter_map(|id| Some((id.clone(), known.get(id)?.clone()))).collect()
}

/// The error never quotes the content.
fn parse(secret: &Secret) -> Result<Database, String> {
    let value = |key| match secrets::bytes(secret, key).map(str::from_utf8) {
        Some(Err(_)) => Err(format!("has a key {key} that is not text")),
        text => Ok(text.and_then(Result::ok).filter(|text| !text.trim().is_empty())),
    };
    // A file made with `echo` ends in a newline.
    let url = value("url")?.ok_or("has no key url")?.trim();
    if !url.split_once("://").is_some_and(|(scheme, rest)| SCHEMES.contains(&scheme) && !rest.is_empty()) {
        return Err("has a url that is not postgres://, postgresql:// or mysql:// and an address".into());
    }
    if url.contains(char::is_control) {
        return Err("has a url with a line break or another control character in it".into());
    }
    let (certificate, key) = match (value("tls.crt")?, value("tls.key")?) {
        (Some(_), None) => return Err("has tls.crt but no key tls.key".into()),
        (None, Some(_)) => return Err("has tls.key but no key tls.crt".into()),
        pair => pair,
    };
    Ok(Database {
        url: Redacted::new(url),
        cas: value("ca.crt")?.map(Into::into),
        certificate: certificate.map(Into::into),
        key: key.map(Redacted::new),
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn parsed(data: &[(&str, &str)]) -> Result<Database, String> {
        let data = data.iter().map(|(key, value)| ((*key).into(), ByteString((*value).into())));
        parse(&Secret { data: Some(data.collect()), ..Secret::default() })
    }

    #[test]
    fn a_url_loses_its_final_newline_and_tls_is_optional() {
        let database = parsed(&[("url", "mysql://u:p@tcp(db:3306)/k\n"), ("ca.crt", "pem")]).unwrap();
        assert_eq!(database.url.expose(), "mysql://u:p@tcp(db:3306)/k");
        assert_eq!((database.cas.as_deref(), database.key), (Some("pem"), None));
    }

    #[test]
    fn a_refusal_names_the_key_and_never_its_content() {
        assert_eq!(parsed(&[("URL", "postgres://db")]).unwrap_err(), "has no key url");
        assert!(parsed(&[("url", "postgres://db"), ("tls.crt", "pem")]).unwrap_err().contains("no key tls.key"));
        for url in ["sqlite://hunter2", "hunter2", "postgres://", "postgres://u:hunter2@db\nKINE_DEBUG=true"] {
            let refusal = parsed(&[("url", url)]).unwrap_err();
            assert!(refusal.starts_with("has a url") && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
