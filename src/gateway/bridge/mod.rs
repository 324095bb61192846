//! The bridge, between an API server and the two stores of a migration.
//!
//! It serves from the source until that is fenced, and from the target once the copy there is open. Requests wait in
//! between. It learns both from the stores themselves, so no timing and no lost message can make it serve stale data.

mod calls;

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use etcd_client::proto::{PbRangeRequest, PbRangeResponse};
use hyper::{HeaderMap, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    grpc::{self, Status, method},
    lane::Credentials,
    reader::Budget,
    store::Store,
    tls::{Door, client_config},
};
use crate::{
    domain::{ports, url_at},
    protocol::{BridgeConfig, BridgeReport, Login, OPEN, Roster},
    sync::lock,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_TIMEOUT: Duration = Duration::from_secs(3);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// While a request waits for the switch.
const EAGER_INTERVAL: Duration = Duration::from_millis(10);
/// Before such a request tries the source again, whose fence may have been lifted.
const RETRY: Duration = Duration::from_millis(200);
const MAX_STREAMS: u32 = 10_000;

pub struct Bridge {
    config: BridgeConfig,
    door: Door,
    outside: Arc<Store>,
    /// With its members' URLs. Requests under way finish on the one before.
    ours: Mutex<(Vec<String>, Arc<Store>)>,
    our_credentials: Credentials,
    switched: watch::Sender<bool>,
    hurry: Notify,
    is_used: AtomicBool,
}

fn credentials(Login { cas, certificate, key }: &Login) -> Result<Credentials, rustls::Error> {
    Ok(watch::channel(Some(client_config(certificate, key.expose(), cas)?)).1)
}

/// Its one client is trusted, and etcd has its own limits.
fn budget() -> Budget {
    Budget::new(u32::MAX as usize, i32::MAX as usize)
}

impl Bridge {
    pub fn new(config: BridgeConfig, roster: &Roster) -> Result<Arc<Self>, rustls::Error> {
        let (Login { cas, certificate, key }, our_credentials) = (&config.serving, credentials(&config.ours)?);
        let bridge = Self {
            door: Door::new(certificate, key.expose(), cas)?,
            outside: Store::remote(&config.urls, &credentials(&config.outside)?),
            ours: Mutex::new((Vec::new(), Store::remote(&[], &our_credentials))),
            our_credentials,
            switched: watch::Sender::new(false),
            hurry: Notify::new(),
            is_used: AtomicBool::new(false),
            config,
        };
        bridge.follow(roster);
        Ok(Arc::new(bridge))
    }

    pub fn follow(&self, roster: &Roster) {
        let urls: Vec<_> =
            roster.members.values().filter_map(|all| Some(url_at(*all.first()?, ports::CLIENT))).collect();
        let mut ours = lock(&self.ours);
        if ours.0 != urls {
            *ours = (urls.clone(), Store::remote(&urls, &self.our_credentials));
        }
        if roster.switched {
            self.switch();
        }
    }

    fn switch(&self) {
        if self.switched.send_if_modified(|switched| !std::mem::replace(switched, true)) {
            tracing::info!("the target has taken over");
        }
    }

    fn has_switched(&self) -> bool {
        *self.switched.borrow()
    }

    async fn until_switched(&self) {
        let _ = self.switched.subscribe().wait_for(|switched| *switched).await;
    }

    fn store(&self, is_target: bool) -> Arc<Store> {
        if is_target == self.config.is_leaving { self.outside.clone() } else { lock(&self.ours).1.clone() }
    }

    /// For a request that the source cannot take now.
    async fn hold(&self) {
        self.hurry.notify_one();
        let _ = timeout(RETRY, self.until_switched()).await;
    }

    pub async fn keep_looking(&self, show: impl Fn(BridgeReport)) -> Infallible {
        let mut eager_until = Instant::now();
        loop {
            let found = timeout(LOOK_TIMEOUT, self.look()).await;
            let found = found.unwrap_or_else(|_| Err(Status::unavailable("no answer")));
            show(BridgeReport {
                problem: found.as_ref().err().map(|status| status.message().to_owned()),
                copies: found.unwrap_or_default(),
                is_used: self.is_used.load(Relaxed),
                has_switched: self.has_switched(),
            });
            if Instant::now() < eager_until && !self.has_switched() {
                sleep(EAGER_INTERVAL).await;
            } else if timeout(LOOK_INTERVAL, self.hurry.notified()).await.is_ok() {
                eager_until = Instant::now() + RETRY;
            }
        }
    }

    /// Returns the keys of the copies in the target.
    async fn look(&self) -> Result<BTreeSet<String>, Status> {
        let key = self.config.copies.clone().into_bytes();
        let range = PbRangeRequest { range_end: [&key[..], &[u8::MAX]].concat(), key, ..Default::default() };
        let answer = self.store(true).call(method::RANGE, HeaderMap::new(), grpc::frame(&range), &budget()).await?;
        let copies = answer.decode::<PbRangeResponse>()?.kvs;
        if copies.iter().any(|copy| copy.value == OPEN.as_bytes()) {
            self.switch();
        }
        Ok(copies.iter().map(|copy| String::from_utf8_lossy(&copy.key).into_owned()).collect())
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().converse(stream))),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let handshake = TlsAcceptor::from(self.door.config.clone()).accept(stream);
        let stream = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!(%error, "refused a connection"),
            Err(_) => return,
        };
        let service = service_fn(|request| {
            let bridge = self.clone();
            async move { Ok::<_, Infallible>(bridge.answer(request).await.unwrap_or_else(grpc::refusal)) }
        });
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http2().max_concurrent_streams(MAX_STREAMS).max_pending_accept_reset_streams(MAX_STREAMS as usize);
        if let Err(error) = server.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!(%error, "a connection broke");
        }
    }
}
