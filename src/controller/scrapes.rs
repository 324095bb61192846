//! etcd's own metrics, for a Prometheus that need reach only the manager. They travel on the agents' streams.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use axum::{
    Router,
    extract::{ConnectInfo, Path, State, connect_info::Connected},
    http::{
        HeaderMap, StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
    routing::get,
    serve::IncomingStream,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::{runtime::Key, services::Services};
use crate::{
    link::Link,
    metrics::page,
    protocol::{Answer, Question},
    sync::lock,
};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
const TURN_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_PAGE_BYTES: u64 = 4 << 20;

/// Bounds the pages in memory, and what anyone who reaches the port can ask of the machines.
static TURNS: Semaphore = Semaphore::const_new(256);
/// The machines that are being scraped, once for each scrape.
static OPEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MAX_PER_MACHINE: usize = 4;

/// Empty until this replica leads.
#[derive(Clone, Default)]
pub struct Scrapes(pub(super) Arc<OnceLock<Arc<Services>>>);

/// Where a request has found this replica.
#[derive(Clone)]
pub struct OwnAddress(Option<SocketAddr>);

impl Connected<IncomingStream<'_, TcpListener>> for OwnAddress {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self(stream.io().local_addr().ok().map(|own| (own.ip().to_canonical(), own.port()).into()))
    }
}

impl Scrapes {
    pub fn routes(&self) -> Router {
        let routes = Router::new().route("/members", get(targets));
        routes.route("/members/{namespace}/{name}/{machine}/metrics", get(scrape)).with_state(self.clone())
    }
}

/// Prometheus then keeps the targets that it has, and dials again, perhaps to the leader.
fn on_standby() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, [(CONNECTION, "close")], "this replica does not lead").into_response()
}

/// For Prometheus' HTTP discovery. etcd's usual alerts take the series that differ only in `instance` for one cluster,
/// so no other label may name the member.
async fn targets(State(scrapes): State<Scrapes>, ConnectInfo(OwnAddress(own)): ConnectInfo<OwnAddress>) -> Response {
    let (Some(services), Some(own)) = (scrapes.0.get(), own) else { return on_standby() };
    let mut list = String::new();
    services.context.settings.metrics.each_scraped(|namespace, name, cluster, machine| {
        let labels = json!({
            "__metrics_path__": format!("/members/{namespace}/{name}/{machine}/metrics"),
            "job": format!("etcd/{namespace}/{name}"), "instance": machine, "namespace": namespace, "cluster": cluster,
        });
        list.push(if list.is_empty() { '[' } else { ',' });
        list += &json!({"targets": [own], "labels": labels}).to_string();
    });
    list += if list.is_empty() { "[]" } else { "]" };
    ([(CONTENT_TYPE, "application/json")], list).into_response()
}

async fn scrape(
    State(scrapes): State<Scrapes>,
    Path((namespace, name, machine)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Response {
    let Some(services) = scrapes.0.get() else { return on_standby() };
    let links = services.agents.links(&Key::new(&name).within(&namespace));
    let Some(link) = links.and_then(|mut links| links.remove(&machine)) else {
        return (StatusCode::NOT_FOUND, "the manager has no stream to such a machine").into_response();
    };
    // A caller that hangs up must not get its turn back while the machine still works on it.
    let asking = tokio::spawn(ask_in_turn(link, format!("{namespace}/{machine}")));
    let Ok(Some(answer)) = asking.await else {
        return (StatusCode::TOO_MANY_REQUESTS, "too many scrapes are under way").into_response();
    };
    let page = answer.and_then(packed).map(|packed| page::respond(&headers, TEXT_FORMAT, packed, MAX_PAGE_BYTES));
    page.unwrap_or_else(|cause| (StatusCode::BAD_GATEWAY, cause).into_response())
}

async fn ask_in_turn(link: Link, machine: String) -> Option<Result<Answer, String>> {
    let _turn = timeout(TURN_TIMEOUT, TURNS.acquire()).await.ok()?;
    {
        let mut open = lock(&OPEN);
        (open.iter().filter(|other| **other == machine).count() < MAX_PER_MACHINE)
            .then(|| open.push(machine.clone()))?;
    }
    let answer = link.ask(Question::Metrics).await;
    let mut open = lock(&OPEN);
    open.iter().position(|other| *other == machine).map(|at| open.swap_remove(at));
    Some(answer)
}

fn packed(answer: Answer) -> Result<Vec<u8>, String> {
    let Answer::Metrics(encoded) = answer else { return Err("it has answered another question".into()) };
    STANDARD.decode(encoded).map_err(|error| error.to_string())
}
