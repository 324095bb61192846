//! A folder in an object store.

use std::{fs, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::{
    BackoffConfig, Certificate, ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use tokio::time::timeout;

use super::{
    mounted, s3,
    settings::{self, Cloud, Settings, has_any, is_secret, is_url},
};
use crate::{agent::Failure, domain::with_causes, protocol::StoreOptions};

/// For a call that carries little data, with its retries.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const RETRY_TIMEOUT: Duration = Duration::from_secs(6);
/// Answers that no wait will change.
const REFUSALS: [&str; 3] = ["401 Unauthorized", "403 Forbidden", "404 Not Found"];
const MAX_RETRIES: usize = 3;
const MAX_CAUSE_CHARS: usize = 500;

#[derive(Clone)]
pub struct Folder {
    pub store: Arc<dyn ObjectStore>,
    pub prefix: Path,
    by_prefix: Option<Arc<dyn PaginatedListStore>>,
    url: String,
    /// Stores quote parts of a refused request in their errors.
    secrets: Vec<String>,
}

impl Folder {
    /// What S3 takes in one request.
    pub const DELETED_AT_ONCE: usize = 1000;

    pub async fn open(url: &str, options: &StoreOptions) -> Result<Self, Failure> {
        let invalid = || Failure::permanent(format!("{url} is not a valid s3://, gs://, az:// or file:/// URL"));
        let (scheme, rest) = url.split_once("://").ok_or_else(invalid)?;
        if scheme == "file" && rest.starts_with('/') {
            let (prefix, store) = (Path::parse(rest).map_err(|_| invalid())?, Arc::new(mounted::open(rest).await?));
            return Ok(Self {
                store,
                prefix,
                by_prefix: None,
                url: url.trim_end_matches('/').into(),
                secrets: Vec::new(),
            });
        }
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let (cloud, prefix) = Cloud::of(scheme).zip(Path::parse(prefix).ok()).ok_or_else(invalid)?;
        let mut settings = settings::read(cloud, options).map_err(Failure::permanent)?;
        let client = client(&mut settings).map_err(Failure::passing)?;
        if cloud == Cloud::Aws {
            s3::complete(&mut settings, bucket, &client).await;
        }
        let retry =
            RetryConfig { backoff: BackoffConfig::default(), max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT };
        // The three builders have the same methods, but no trait.
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder = <$builder>::new()
                    .with_url(format!("{scheme}://{bucket}"))
                    .with_client_options(client)
                    .with_retry(retry);
                for (name, value) in &settings {
                    builder = builder.with_config(name.parse().map_err(|_| invalid())?, value);
                }
                builder
                    .build()
                    .map(Arc::new)
                    .map(|store| (store.clone() as Arc<dyn ObjectStore>, store as Arc<dyn PaginatedListStore>))
            }};
        }
        let store = match cloud {
            Cloud::Aws => build!(AmazonS3Builder),
            Cloud::Google => build!(GoogleCloudStorageBuilder),
            Cloud::Azure => build!(MicrosoftAzureBuilder),
        };
        let secrets: Vec<_> = settings.into_iter().filter(|(name, _)| is_secret(name)).map(|(_, v)| v).collect();
        let (store, by_prefix) = store.map_err(|error| {
            Failure::passing(format!("cannot use {url}: {}", scrub(&with_causes(&error), &secrets)))
        })?;
        Ok(Self { store, by_prefix: Some(by_prefix), prefix, url: url.trim_end_matches('/').to_owned(), secrets })
    }

    /// The folder that an object is in, and its name there.
    pub async fn holding(url: &str, options: &StoreOptions) -> Result<(Self, String), Failure> {
        match url.rsplit_once('/') {
            Some((folder, name)) if folder.contains("://") && !name.is_empty() => {
                Ok((Self::open(folder, options).await?, name.to_owned()))
            }
            _ => Err(Failure::permanent(format!("{url} names a folder, and not a backup"))),
        }
    }

    pub fn within(&self, name: &str) -> Self {
        Self { prefix: self.prefix.clone().join(name), url: self.url_of(name), ..self.clone() }
    }

    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    pub fn path_of(&self, name: &str) -> Result<Path, Failure> {
        Path::parse(format!("{}/{name}", self.prefix))
            .map_err(|_| Failure::permanent(format!("{} is not a valid URL", self.url_of(name))))
    }

    /// Limits a call about the object `name`, and words its error.
    pub async fn call<T>(
        &self,
        verb: &str,
        name: &str,
        limit: Duration,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Failure> {
        let cause = match timeout(limit, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => scrub(&with_causes(&error), &self.secrets),
            Err(_) => format!("no answer in {} s", limit.as_secs()),
        };
        let permanent = has_any(&cause, &REFUSALS);
        Err(Failure { cause: format!("cannot {verb} {}: {cause}", self.url_of(name)), permanent })
    }

    /// One foreign name that the library cannot parse fails a whole listing. Then only names with `starts` are listed.
    async fn entries(&self, starts: &[&str]) -> Result<(Vec<ObjectMeta>, Vec<Path>), Failure> {
        let list = async {
            let store = match (self.store.list_with_delimiter(Some(&self.prefix)).await, &self.by_prefix) {
                (Err(object_store::Error::InvalidPath { .. }), Some(store)) => store,
                (result, _) => return result.map(|all| (all.objects, all.common_prefixes)),
            };
            let (mut objects, mut folders) = (Vec::new(), Vec::new());
            for start in starts {
                let (prefix, mut page_token) = (self.prefix.clone().join(*start), None);
                loop {
                    let options =
                        PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
                    let page = store.list_paginated(Some(prefix.as_ref()), options).await?;
                    objects.extend(page.result.objects);
                    folders.extend(page.result.common_prefixes);
                    page_token = page.page_token;
                    if page_token.is_none() {
                        break;
                    }
                }
            }
            Ok((objects, folders))
        };
        self.call("list", "", CALL_TIMEOUT, list).await
    }

    /// At least the objects of ours, whose names all start with a digit.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>, Failure> {
        Ok(self.entries(&["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]).await?.0)
    }

    /// At least the folders of logs.
    pub async fn subfolders(&self) -> Result<Vec<String>, Failure> {
        Ok(self.entries(&["log-"]).await?.1.iter().filter_map(Path::filename).map(Into::into).collect())
    }

    /// For a folder of our own with too many objects to hold, or to list in one call's time.
    pub async fn each_name(&self, mut visit: impl FnMut(&str)) -> Result<(), Failure> {
        let mut objects = self.store.list(Some(&self.prefix));
        while let Some(object) = self.call("list", "", CALL_TIMEOUT, objects.try_next()).await? {
            object.location.filename().into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// An object of any size.
    pub async fn chunks<'a>(
        &'a self,
        name: &'a str,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Failure>> + use<'a>, Failure> {
        let body = self.call("read", name, CALL_TIMEOUT, self.store.get(&self.path_of(name)?)).await?;
        Ok(stream::try_unfold(body.into_stream(), move |mut body| async move {
            let chunk = self.call("read", name, CALL_TIMEOUT, body.try_next()).await?;
            Ok(chunk.map(|chunk| (chunk.to_vec(), body)))
        }))
    }

    /// A small object.
    pub async fn write(&self, name: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        // It may have been unmounted since it was opened.
        if let Some(path) = self.url.strip_prefix("file://") {
            mounted::open(path).await?;
        }
        self.call("write", name, CALL_TIMEOUT, self.store.put(&self.path_of(name)?, bytes.into())).await.map(drop)
    }

    /// A small object, which need not exist.
    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        let path = self.path_of(name)?;
        let get = async { Ok(self.store.get(&path).await?.bytes().await?.to_vec()) };
        self.call("read", name, CALL_TIMEOUT, unless_missing(get)).await
    }

    pub async fn delete(&self, name: &str) -> Result<(), Failure> {
        let path = self.path_of(name)?;
        let delete = unless_missing(self.store.delete(&path));
        self.call("delete", name, CALL_TIMEOUT, delete).await.map(drop)
    }

    pub async fn delete_all(&self, names: &[String]) -> Result<(), Failure> {
        let paths = names.iter().map(|name| self.path_of(name)).collect::<Result<Vec<_>, _>>()?;
        let mut deleted = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while !matches!(
            self.call("delete from", "", CALL_TIMEOUT, unless_missing(deleted.try_next())).await?,
            Some(None)
        ) {}
        Ok(())
    }
}

pub async fn unless_missing<T>(call: impl Future<Output = object_store::Result<T>>) -> object_store::Result<Option<T>> {
    match call.await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Takes the CAs out of the settings.
fn client(settings: &mut Settings) -> Result<ClientOptions, String> {
    let is_plain = settings.iter().any(|(name, value)| is_url(name) && value.starts_with("http://"));
    // A download takes as long as it must. Each caller sets its own limit.
    let mut client =
        ClientOptions::new().with_allow_http(is_plain).with_connect_timeout(CONNECT_TIMEOUT).with_timeout_disabled();
    for (key, value) in settings.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value))) {
        client = client.with_config(key, value);
    }
    let Some(mut pem) = settings.remove(settings::CA) else { return Ok(client) };
    let advice = "put the CA's certificate itself in that key of the Secret, in PEM";
    if pem.starts_with('/') {
        pem = fs::read_to_string(&pem)
            .map_err(|error| format!("cannot read the CA bundle on the machine: {error}; {advice}"))?;
    }
    let cas = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|cas| !cas.is_empty());
    let cas = cas.ok_or(format!("the CA bundle holds no certificate; {advice}"))?;
    Ok(cas.into_iter().fold(client, ClientOptions::with_root_certificate))
}

fn scrub(text: &str, secrets: &[String]) -> String {
    // What follows the message repeats the signed request.
    let mut text = text.split("</Message>").next().unwrap_or_default().to_owned();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "[redacted]");
    }
    // A query may hold a signature, and an authority a password.
    let words = text.split_whitespace().map(|word| match word.split_once("://") {
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or_default();
            let user = rest.split('/').next().and_then(|authority| authority.rfind('@'));
            format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
        }
        None => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ").chars().take(MAX_CAUSE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Folder {
        pub fn in_memory() -> Self {
            let store = Arc::new(object_store::memory::InMemory::new());
            Self { store, by_prefix: None, prefix: "etcd".into(), url: "s3://b/etcd".into(), secrets: vec![] }
        }
    }

    #[test]
    fn a_ca_that_cannot_be_used_is_refused() {
        let refusal = |value: &str| client(&mut [(settings::CA.into(), value.into())].into()).unwrap_err();
        assert!(refusal("/missing/ca.pem").starts_with("cannot read the CA bundle on the machine"));
        assert!(refusal("ca.pem").starts_with("the CA bundle holds no certificate"));
    }

    #[test]
    fn credentials_are_taken_out_of_errors() {
        let text = "PUT https://me:pw@host/a?sig=x: <Message>bad hunter2</Message><Token>t</Token>";
        assert_eq!(scrub(text, &["hunter2".into()]), "PUT https://host/a <Message>bad [redacted]");
    }
}
