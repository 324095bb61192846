//! What a manager does first in a large fleet: it asks one agent of each store whether as many members serve as the
//! status says, and reconciles the stores where they do not.
//!
//! That takes one list and no handshake, where following every store takes a minute. It only sets the order, so it
//! may go by the status, and by an answer that proves nothing.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    pin::pin,
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt, future::join_all, stream};
use kube::{Resource, api::ListParams, core::Request};
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    api::EtcdCluster,
    controller::runtime::{Context, Key},
    domain::ports,
    protocol::plain,
};

/// Fewer are all reconciled within a second.
const LEAST_STORES: usize = 50;
/// The asking ends here, since it is then probably the manager's own network that has failed.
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

/// Each suspect, and whether its reconcile has ended.
#[derive(Default)]
pub struct Treatments(HashMap<Key, CancellationToken>);

impl Treatments {
    fn begin(&mut self, key: Key, treatment: impl Future<Output = ()> + Send + 'static) {
        let ending = self.0.entry(key).or_default().clone().drop_guard();
        tokio::spawn(treatment.map(|()| drop(ending)));
    }

    /// One store is never reconciled twice at once.
    pub async fn wait_for(&self, key: &Key) {
        if let Some(ended) = self.0.get(key) {
            ended.cancelled().await;
        }
    }
}

/// A slow `treat` goes on after this has returned.
pub async fn run<F>(context: &Context, selector: Option<String>, treat: impl Fn(Key) -> F) -> Treatments
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut treatments = Treatments::default();
    let treating = async {
        let path = EtcdCluster::url_path(&(), context.settings.namespace.as_deref());
        let selection = ListParams { label_selector: selector, ..ListParams::default() }.match_any();
        let stores = context.client.request::<List>(Request::new(path).list(&selection).ok()?).await.ok()?.items;
        let mut suspects = pin!(suspects(Some(stores).filter(|stores| stores.len() >= LEAST_STORES)?, is_well));
        while let Some(key) = suspects.next().await {
            treatments.begin(key.clone(), treat(key));
        }
        join_all(treatments.0.values().map(CancellationToken::cancelled)).await;
        Some(())
    };
    let _ = timeout(LONGEST, treating).await;
    treatments
}

fn suspects<F>(stores: Vec<Store>, is_well: fn(SocketAddr, usize) -> F) -> impl Stream<Item = Key>
where
    F: Future<Output = bool>,
{
    let knock = move |Store { metadata, status }| async move {
        let healthy: Vec<_> = status.members.iter().filter(|member| member.healthy == Some(true)).collect();
        let machine = healthy.iter().find_map(|member| member.address)?;
        (!is_well((machine, ports::AGENT).into(), healthy.len()).await)
            .then(|| Key::new(&metadata.name).within(&metadata.namespace))
    };
    stream::iter(stores).map(knock).buffer_unordered(KNOCKS_AT_ONCE).filter_map(std::future::ready).take(MOST_SUSPECTS)
}

/// An agent that does not know the question is at least alive. One that knows no HTTP answers with a TLS alert.
async fn is_well(agent: SocketAddr, members: usize) -> bool {
    let knock = async {
        let (mut stream, mut rest) = (TcpStream::connect(agent).await?, *b"TTP/1.0 200");
        stream.write_all(format!("GET {}{members} HTTP/1.0\r\n\r\n", plain::SERVING).as_bytes()).await?;
        if stream.read_u8().await? == b'H' {
            stream.read_exact(&mut rest).await?;
        }
        std::io::Result::Ok(!rest.ends_with(b"503"))
    };
    matches!(timeout(KNOCK_TIMEOUT, knock).await, Ok(Ok(true)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;

    fn store(name: &str, members: [(&str, bool); 3]) -> Store {
        let members = members.map(|(address, healthy)| json!({"address": address, "healthy": healthy}));
        serde_json::from_value(json!({"metadata": {"namespace": "n", "name": name}, "status": {"members": members}}))
            .unwrap()
    }

    /// The last byte of an address is how many members that machine sees serve.
    async fn sees(agent: SocketAddr, members: usize) -> bool {
        matches!(agent.ip(), IpAddr::V4(address) if usize::from(address.octets()[3]) >= members)
    }

    async fn names(stores: Vec<Store>) -> Vec<String> {
        suspects(stores, sees).map(|key| key.name).collect().await
    }

    async fn is_well_with<F: Future>(serve: impl FnOnce(TcpStream) -> F) -> bool {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let serving = async { serve(listener.accept().await.unwrap().0).await };
        tokio::join!(is_well(listener.local_addr().unwrap(), 1), serving).0
    }

    #[tokio::test]
    async fn an_agent_is_well_unless_it_says_no_or_nothing() {
        let seeing = |serves| crate::protocol::Report { peers: [("b".into(), serves)].into(), ..Default::default() };
        for serves in [true, false] {
            let answer = |path: &str| plain::Answer::on_serving(path, &seeing(serves)).unwrap();
            assert_eq!(is_well_with(|stream| plain::serve(stream, answer)).await, serves);
        }
        assert!(is_well_with(|stream| plain::serve(stream, |_| plain::Answer::NotFound)).await);
        let alert = async |mut stream: TcpStream| stream.write_all(&[21, 3, 3, 0, 2, 2, 50]).await.map(|()| stream);
        assert!(is_well_with(alert).await);
        assert!(!is_well_with(async |stream| drop(stream)).await);
        assert!(!is_well_with(async |frozen| frozen).await);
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

    #[tokio::test(start_paused = true)]
    async fn a_store_waits_for_its_own_treatment_even_if_that_panics() {
        let (mut treatments, began) = (Treatments::default(), tokio::time::Instant::now());
        let lasting = |seconds| tokio::time::sleep(Duration::from_secs(seconds));
        treatments.begin(Key::new("slow"), lasting(60));
        treatments.begin(Key::new("broken"), lasting(1).map(|()| panic!("on purpose")));
        for (name, seconds) in [("other", 0), ("broken", 1), ("slow", 60), ("slow", 60)] {
            treatments.wait_for(&Key::new(name)).await;
            assert_eq!(began.elapsed().as_secs(), seconds, "{name}");
        }
    }

    #[tokio::test]
    async fn a_silent_fleet_is_not_reconciled_all_at_once() {
        let all = (0..2 * MOST_SUSPECTS).map(|number| store(&number.to_string(), [("192.0.2.0", true); 3]));
        assert_eq!(names(all.collect()).await.len(), MOST_SUSPECTS);
    }
}
