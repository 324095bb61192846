//! Taking the calls of machines that the manager has no route to. Anyone may call, so a caller
//! gets little room, time or frequency until it has shown who it is.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::IpAddr,
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use governor::{Quota, RateLimiter};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc, watch},
    time::{interval, sleep, timeout},
};

use super::{
    Target,
    dial::{Greeted, greet},
};
use crate::protocol::Call;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STRANGERS: usize = 512;
/// For each source address, behind which a whole network's machines may be.
const CALLS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).expect("not zero");
const BURST: NonZeroU32 = NonZeroU32::new(100).expect("not zero");
const TIDY_INTERVAL: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The way into one link.
#[derive(Clone)]
pub(super) struct Line {
    pub target: watch::Receiver<Target>,
    pub greeted: mpsc::Sender<Greeted>,
}

pub struct Switchboard {
    /// Where machines reach it, as host:port.
    pub address: String,
    lines: Mutex<HashMap<Call, Line>>,
}

/// How one machine may call.
#[derive(Clone)]
pub struct Calls {
    pub switchboard: Arc<Switchboard>,
    pub expected: Vec<Call>,
}

impl Line {
    fn expects(&self, call: &Call) -> bool {
        !self.greeted.is_closed() && self.target.borrow().calls.iter().any(|calls| calls.expected.contains(call))
    }

    pub fn plug_in(&self) {
        let Some(Calls { switchboard, expected }) = self.target.borrow().calls.clone() else { return };
        switchboard.lines().extend(expected.into_iter().map(|call| (call, self.clone())));
    }
}

impl Switchboard {
    pub fn new(address: String) -> Self {
        Self { address, lines: Mutex::default() }
    }

    fn lines(&self) -> std::sync::MutexGuard<'_, HashMap<Call, Line>> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Infallible {
        let rates = RateLimiter::hashmap(Quota::per_second(CALLS_PER_SECOND).allow_burst(BURST));
        let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
        let (mut tidy, mut refused) = (interval(TIDY_INTERVAL), 0u64);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = tidy.tick() => {
                    rates.retain_recent();
                    self.lines().retain(|call, line| line.expects(call));
                    if refused > 0 {
                        tracing::warn!(count = std::mem::take(&mut refused), "closed calls that were over the limits");
                    }
                    continue;
                }
            };
            let Ok((stream, from)) = accepted else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let within_rate = rates.check_key(&from.ip()).ok();
            let Some(turn) = within_rate.and_then(|()| strangers.clone().try_acquire_owned().ok()) else {
                refused += 1;
                continue;
            };
            let switchboard = self.clone();
            tokio::spawn(async move {
                if let Err(cause) = switchboard.answer(stream, from.ip()).await {
                    tracing::debug!(%from, cause, "refused a call");
                }
                drop(turn);
            });
        }
    }

    /// A link hears of a call only once the caller is proved, so no stranger can disturb one.
    async fn answer(&self, mut stream: TcpStream, from: IpAddr) -> Result<(), String> {
        let call = timeout(CALL_TIMEOUT, Call::receive(&mut stream)).await.or(Err("it says nothing"))?;
        let call = call.map_err(|error| error.to_string())?;
        let line = self.lines().get(&call).filter(|line| line.expects(&call)).cloned().ok_or("it is not expected")?;
        let target = line.target.borrow().clone();
        let greeted = greet(&target, from, stream).await?;
        line.greeted.try_send(greeted).or(Err("its link is busy".into()))
    }
}
