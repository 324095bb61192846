//! What a manager does first in a large fleet: it asks one agent of each store whether as many members serve as the
//! status says, and reconciles the stores where they do not.
//!
//! That takes one list and no handshake, where following every store takes a minute. It only sets the order, so it
//! may go by the status, and by an answer that proves nothing.

use std::{net::IpAddr, pin::pin, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{Resource, api::ListParams, core::Request};
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::timeout,
};

use crate::{
    api::EtcdCluster,
    controller::runtime::{Context, Key},
    domain::ports,
    protocol::plain,
};

/// Fewer are all reconciled within a second.
const LEAST_STORES: usize = 50;
/// With more, it is the manager's own network that has failed.
const MOST_SUSPECTS: usize = 64;
const KNOCKS_AT_ONCE: usize = 256;
const KNOCK_TIMEOUT: Duration = Duration::from_millis(700);
const LONGEST: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct List {
    items: Vec<Store>,
}

#[derive(Deserialize)]
struct Store {
    metadata: Name,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Name {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    address: Option<IpAddr>,
    healthy: Option<bool>,
}

/// No `treat` outlasts it, so none runs beside the controller's reconcile of the same store.
pub async fn run<F>(context: &Context, selector: Option<String>, treat: impl Fn(Key) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut treatments = JoinSet::new();
    let treating = async {
        let path = EtcdCluster::url_path(&(), context.settings.namespace.as_deref());
        let selection = ListParams { label_selector: selector, ..ListParams::default() }.match_any();
        let stores = context.client.request::<List>(Request::new(path).list(&selection).ok()?).await.ok()?.items;
        tracing::debug!(stores = stores.len(), "listed the fleet");
        let mut suspects = pin!(suspects(Some(stores).filter(|stores| stores.len() >= LEAST_STORES)?, is_well));
        while let Some(key) = suspects.next().await {
            treatments.spawn(treat(key));
        }
        tracing::debug!(suspects = treatments.len(), "asked the fleet");
        while treatments.join_next().await.is_some() {}
        Some(())
    };
    let _ = timeout(LONGEST, treating).await;
    treatments.shutdown().await;
}

fn suspects<F>(stores: Vec<Store>, is_well: fn(IpAddr, usize) -> F) -> impl Stream<Item = Key>
where
    F: Future<Output = bool>,
{
    let knock = move |Store { metadata, status }| async move {
        let healthy: Vec<_> = status.members.iter().filter(|member| member.healthy == Some(true)).collect();
        let machine = healthy.iter().find_map(|member| member.address)?;
        (!is_well(machine, healthy.len()).await).then(|| Key::new(&metadata.name).within(&metadata.namespace))
    };
    stream::iter(stores).map(knock).buffer_unordered(KNOCKS_AT_ONCE).filter_map(std::future::ready).take(MOST_SUSPECTS)
}

async fn is_well(machine: IpAddr, members: usize) -> bool {
    let knock = async {
        let (mut stream, mut start) = (TcpStream::connect((machine, ports::AGENT)).await?, *b"HTTP/1.0 200");
        stream.write_all(format!("GET {}{members} HTTP/1.0\r\n\r\n", plain::SERVING).as_bytes()).await?;
        stream.read_exact(&mut start).await.map(|_| start)
    };
    // An agent that does not know the question is at least alive.
    matches!(timeout(KNOCK_TIMEOUT, knock).await, Ok(Ok(start)) if !start.ends_with(b"503"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn store(name: &str, members: [(&str, bool); 3]) -> Store {
        let members = members.map(|(address, healthy)| json!({"address": address, "healthy": healthy}));
        serde_json::from_value(json!({"metadata": {"namespace": "n", "name": name}, "status": {"members": members}}))
            .unwrap()
    }

    /// The last byte of an address is how many members that machine sees serve.
    async fn is_well(address: IpAddr, members: usize) -> bool {
        matches!(address, IpAddr::V4(address) if usize::from(address.octets()[3]) >= members)
    }

    async fn names(stores: Vec<Store>) -> Vec<String> {
        suspects(stores, is_well).map(|key| key.name).collect().await
    }

    #[tokio::test]
    async fn only_a_new_loss_makes_a_suspect() {
        let stores = vec![
            store("well", [("192.0.2.3", true); 3]),
            store("new", [("192.0.2.2", true); 3]),
            store("old", [("192.0.2.0", false), ("192.0.2.2", true), ("192.0.2.2", true)]),
            store("down", [("192.0.2.0", false); 3]),
        ];
        assert_eq!(names(stores).await, ["new"]);
    }

    #[tokio::test]
    async fn a_silent_fleet_is_not_reconciled_all_at_once() {
        let all = (0..2 * MOST_SUSPECTS).map(|number| store(&number.to_string(), [("192.0.2.0", true); 3]));
        assert_eq!(names(all.collect()).await.len(), MOST_SUSPECTS);
    }
}
