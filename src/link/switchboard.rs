//! Taking the calls of machines that the manager has no route to. Anyone may call, so a caller
//! gets little room, time or frequency until it has shown who it is.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream},
    time::{interval, timeout},
};

use super::{Builds, Line, dial::greet};
use crate::{
    protocol::{Admission, Call, plain},
    sync::lock,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STRANGERS: usize = 512;
const MAX_STRANGERS_PER_ADDRESS: usize = 256;
const TIDY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Switchboard {
    /// Where machines reach it, as host:port.
    pub address: String,
    builds: Arc<Builds>,
    lines: Mutex<HashMap<Call, Arc<Line>>>,
}

/// How one machine may call.
#[derive(Clone)]
pub struct Calls {
    pub switchboard: Arc<Switchboard>,
    pub expected: Vec<Call>,
}

impl Line {
    fn expects(&self, call: &Call) -> bool {
        !self.calls.is_closed() && lock(&self.target).calls.iter().any(|calls| calls.expected.contains(call))
    }

    pub(super) fn plug_in(self: &Arc<Self>) {
        let Some(Calls { switchboard, expected }) = lock(&self.target).calls.clone() else { return };
        switchboard.lines().extend(expected.into_iter().map(|call| (call, self.clone())));
    }
}

impl Switchboard {
    pub fn new(address: String, builds: Arc<Builds>) -> Self {
        Self { address, builds, lines: Mutex::default() }
    }

    fn lines(&self) -> std::sync::MutexGuard<'_, HashMap<Call, Arc<Line>>> {
        lock(&self.lines)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Infallible {
        let mut admission = Admission::new(MAX_STRANGERS, MAX_STRANGERS_PER_ADDRESS);
        let mut tidy = interval(TIDY_INTERVAL);
        loop {
            let (stream, from, turn) = tokio::select! {
                accepted = admission.accept(&listener) => accepted,
                _ = tidy.tick() => {
                    self.lines().retain(|call, line| line.expects(call));
                    continue;
                }
            };
            let switchboard = self.clone();
            tokio::spawn(async move {
                match timeout(CALL_TIMEOUT, plain::is_request(&stream)).await {
                    Ok(true) => {
                        drop(turn);
                        return plain::serve(stream, |path| switchboard.builds.answer(path)).await;
                    }
                    Ok(false) => {
                        if let Err(cause) = switchboard.answer(stream, from).await {
                            tracing::debug!(%from, cause, "refused a call");
                        }
                    }
                    Err(_) => tracing::debug!(%from, "closed a connection that says nothing"),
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
        let target = lock(&line.target).clone();
        let greeted = greet(&target, from, stream).await?;
        if !line.calls.is_empty() {
            return Err("its link is busy".into());
        }
        line.calls.unbounded_send(greeted).or(Err("its link has closed".into()))
    }
}
