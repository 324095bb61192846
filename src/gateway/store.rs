//! A store behind the gateway. Each has its own connections and bounds, so none holds up another.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use etcd_client::proto::PbRangeRequest;
use hyper::{
    HeaderMap, Request, Response, Uri, Version,
    body::Bytes,
    client::conn::http2::SendRequest,
    http::uri::{Authority, PathAndQuery, Scheme},
};
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::{sleep, timeout},
};

use super::{
    body::Body,
    grpc::{self, Status, method},
    lane::{Credentials, Lane},
    reader::{Budget, Message, Reader},
    twins::Twins,
};

/// An API server gives up on a request after as long.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_ANSWER_BYTES: usize = 64 << 10;
/// Behind one name, several connections reach several members.
const MIN_LANES: usize = 3;
/// What may be under way to one store. Each request counts its own size and `REQUEST_BYTES`.
const ROOM_BYTES: usize = 256 << 20;
const REQUEST_BYTES: usize = 32 << 10;

pub struct Store {
    lanes: Vec<Lane>,
    turn: AtomicUsize,
    room: Arc<Semaphore>,
    /// Only for this machine's etcd. It is told when that cannot be reached.
    missed: Option<Arc<Notify>>,
    /// Whether no member of another store answers. Requests then fail at once.
    down: watch::Sender<bool>,
    pub leases: Twins,
}

/// The same store is the same connections.
impl PartialEq for Store {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Store {
    pub fn local(lane: Lane, missed: Arc<Notify>) -> Self {
        Self { missed: Some(missed), ..Self::new(vec![lane]) }
    }

    pub fn remote(urls: &[String], credentials: &Credentials) -> Arc<Self> {
        let lanes = urls.iter().cycle().take(urls.len().max(MIN_LANES)).enumerate().filter_map(|(turn, url)| {
            let lane = Lane::remote(url, turn, credentials.clone());
            if lane.is_none() {
                tracing::error!(url, "a route's URL is not of the form https://host:port");
            }
            lane
        });
        let store = Arc::new(Self::new(lanes.collect()));
        for index in 0..store.lanes.len() {
            tokio::spawn(keep_probing(Arc::downgrade(&store), index));
        }
        store
    }

    fn new(lanes: Vec<Lane>) -> Self {
        let (room, down) = (Arc::new(Semaphore::new(ROOM_BYTES)), watch::Sender::new(false));
        Self { lanes, turn: AtomicUsize::new(0), room, missed: None, down, leases: Twins::default() }
    }

    pub fn is_local(&self) -> bool {
        self.missed.is_some()
    }

    /// For streams and long operations, which last until the client or the connection gives up.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        if *self.down.borrow() {
            return Err(is_down());
        }
        let size = match request.body() {
            Body::Whole { data: Some(data), .. } => data.len(),
            _ => 0,
        };
        let room = self.room.clone().try_acquire_many_owned((REQUEST_BYTES + size) as u32);
        let room =
            room.map_err(|_| Status::unavailable("too many requests wait for this store at the etcd gateway"))?;
        let mut failure = None;
        // Twice round, because a connection may turn out to have just closed.
        for lane in self.best_first().into_iter().cycle().take(self.lanes.len() + 1) {
            let mut sender = match lane.sender().await {
                Ok(sender) => sender,
                Err(status) => {
                    failure = Some(status);
                    continue;
                }
            };
            address(&mut request, &lane.authority)?;
            match sender.try_send_request(request).await {
                Ok(response) => return Ok(response.map(|incoming| Body::Answer { incoming, _room: room })),
                Err(mut error) => {
                    let status = grpc::broken(error.error());
                    // Only what never left is sent again.
                    let Some(unsent) = error.take_message() else { return Err(status) };
                    (request, failure) = (unsent, Some(status));
                }
            }
        }
        if let Some(missed) = &self.missed {
            missed.notify_one();
            return Err(grpc::unsent());
        }
        Err(failure.unwrap_or_else(|| Status::unavailable("this resource is being routed to another store; try again")))
    }

    /// One connection, for requests that must all reach the same member.
    pub async fn connection(&self) -> Result<Connection, Status> {
        let mut failure = Status::unavailable("no member serves");
        for lane in self.best_first() {
            match lane.sender().await {
                Ok(sender) => return Ok(Connection { sender, authority: lane.authority.clone() }),
                Err(status) => failure = status,
            }
        }
        Err(failure)
    }

    /// Returns once the answer begins.
    pub async fn ask(&self, method: &'static str, metadata: HeaderMap, frame: Bytes) -> Result<Response<Body>, Status> {
        in_time(self.send(grpc::request(method, metadata, Body::of(frame)))).await
    }

    pub async fn call(
        &self,
        method: &'static str,
        metadata: HeaderMap,
        frame: Bytes,
        budget: &Budget,
    ) -> Result<Message, Status> {
        let call = in_time(async {
            let response = self.send(grpc::request(method, metadata, Body::of(frame))).await?;
            Reader::of_response(response, budget.clone()).only().await
        });
        if self.is_local() {
            return call.await;
        }
        let mut down = self.down.subscribe();
        tokio::select! {
            biased;
            outcome = call => outcome,
            _ = down.wait_for(|down| *down) => Err(is_down()),
        }
    }

    /// The healthy lanes take turns, and the others are a last resort.
    fn best_first(&self) -> Vec<&Lane> {
        let (mut lanes, rest): (Vec<_>, Vec<_>) = self.lanes.iter().partition(|lane| lane.healthy.load(Relaxed));
        let turn = self.turn.fetch_add(1, Relaxed).checked_rem(lanes.len());
        lanes.rotate_left(turn.unwrap_or(0));
        lanes.extend(rest);
        lanes
    }
}

pub struct Connection {
    sender: SendRequest<Body>,
    authority: Authority,
}

impl Connection {
    pub async fn send(&mut self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        address(&mut request, &self.authority)?;
        match self.sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(Body::Relayed)),
            Err(error) if error.message().is_some() => Err(grpc::unsent()),
            Err(error) => Err(grpc::broken(error.error())),
        }
    }
}

fn is_down() -> Status {
    Status::unavailable("the store of this resource's shard does not answer the etcd gateway")
}

async fn in_time<T>(call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded("the store did not answer the etcd gateway in time");
    timeout(CALL_TIMEOUT, call).await.map_err(late)?
}

fn address(request: &mut Request<Body>, authority: &Authority) -> Result<(), Status> {
    let path = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let uri = Uri::builder().scheme(Scheme::HTTPS).authority(authority.clone()).path_and_query(path).build();
    *request.uri_mut() = uri.map_err(|error| Status::internal(error.to_string()))?;
    *request.version_mut() = Version::HTTP_2;
    Ok(())
}

/// Pings would not show a member without quorum, or a kine without its database. A real read does.
async fn keep_probing(store: Weak<Store>, index: usize) {
    let mut failed_before = false;
    while let Some(store) = store.upgrade() {
        let lane = &store.lanes[index];
        let healthy = probe(lane).await.is_some();
        lane.healthy.store(healthy, Relaxed);
        if healthy {
            store.down.send_if_modified(std::mem::take);
        } else if failed_before && store.lanes.iter().any(|other| other.healthy.load(Relaxed)) {
            lane.cut().await;
        } else if failed_before {
            store.down.send_replace(true);
        }
        failed_before = !healthy;
        drop(store);
        sleep(PROBE_INTERVAL).await;
    }
}

async fn probe(lane: &Lane) -> Option<Message> {
    let read = PbRangeRequest { key: "/registry/health".into(), ..Default::default() };
    let mut request = grpc::request(method::RANGE, HeaderMap::new(), Body::of(grpc::frame(&read)));
    address(&mut request, &lane.authority).ok()?;
    let mut sender = lane.sender().await.ok()?;
    let answer = async {
        let response = sender.send_request(request).await.ok()?.map(Body::Relayed);
        Reader::of_response(response, Budget::new(2 * PROBE_ANSWER_BYTES, PROBE_ANSWER_BYTES)).only().await.ok()
    };
    timeout(PROBE_TIMEOUT, answer).await.ok()?
}
