//! Finding a member of the source, and one of the target.

use std::net::Ipv4Addr;

use etcd_client::{Client, TlsOptions};
use futures::{FutureExt, future::select_ok};
use tokio::time::timeout;

use crate::{
    agent::{
        Error,
        etcd::{self, READ_TIMEOUT},
    },
    changes::{Mirror, Standing},
    domain::{ports, url_at},
    protocol::{Copying, Desired},
};

fn order(desired: &Desired) -> Result<&Copying, Error> {
    desired.copying.as_deref().ok_or_else(|| Error::Etcd("this machine has not been told where it is".into()))
}

async fn connect(desired: &Desired, url: &str) -> Result<Client, Error> {
    if let Some(login) = &order(desired)?.login {
        return etcd::log_in(url, TlsOptions::new(), login).await;
    }
    // kubeadm certifies only one of a machine's addresses, but always this name.
    etcd::log_in(url, TlsOptions::new().domain_name("localhost"), &etcd::gateway_login(desired)?).await
}

/// The first of `urls` at which `attempt` works.
async fn first<T: Send, F: Future<Output = Result<T, Error>> + Send>(
    desired: &Desired,
    urls: &[String],
    attempt: impl Fn(Client) -> F + Copy + Send + Sync,
) -> Result<T, Error> {
    if urls.is_empty() {
        return Err(Error::Etcd("no member has an address".into()));
    }
    let attempts = urls.iter().map(|url| {
        let found = async move { attempt(connect(desired, url).await?).await };
        found
            .map(move |found| found.map_err(|error| Error::Unserved { url: url.clone(), cause: Box::new(error) }))
            .boxed()
    });
    Ok(select_ok(attempts).await?.0)
}

/// A member that serves linearizable reads.
pub async fn source(desired: &Desired) -> Result<Client, Error> {
    let serving = |mut client| async move { etcd::read(&mut client).await.map(|_| client) };
    match order(desired)? {
        Copying { is_leaving: true, .. } => serving(etcd::connect_locally(&desired.credentials).await?).await,
        Copying { urls, .. } => first(desired, urls, serving).await,
    }
}

/// A member that holds this very copy.
pub async fn target(desired: &Desired) -> Result<(Mirror, Standing), Error> {
    let Copying { key, is_leaving, urls, landing, .. } = order(desired)?;
    let holding = |client| async move {
        let mut mirror = Mirror::new(client, key);
        let standing = timeout(READ_TIMEOUT, mirror.standing()).await.or(Err(Error::Etcd("no answer".into())))?;
        Ok((mirror, standing.map_err(|fault| Error::Etcd(fault.to_string()))?))
    };
    if !is_leaving {
        return holding(etcd::connect_locally(&desired.credentials).await?).await;
    }
    let landing = landing.map(|_| url_at(Ipv4Addr::LOCALHOST.into(), ports::BRIDGE));
    first(desired, &urls.iter().cloned().chain(landing).collect::<Vec<_>>(), holding).await
}
