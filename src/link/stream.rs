//! The task behind a link.

use std::{collections::BTreeMap, convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, channel::mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Command, Kept, Line, Reply, Target,
    dial::{self, Greeted},
    kept,
};
use crate::{
    protocol::{Answer, FrameError, HEARTBEAT, PlaceInBuild, ToAgent, ToManager},
    sync::lock,
};

/// Redials start this fast, so that a booting machine is found at once, and slow down with time.
const FASTEST_REDIAL: Duration = Duration::from_millis(50);
const SLOWEST_REDIAL: Duration = Duration::from_secs(2);
/// Longer than a machine's pause between calls.
const CALL_PATIENCE: Duration = Duration::from_secs(3);
/// A ping follows a report, which saves a wake-up and a packet on each of thousands of streams.
/// It goes by itself only when that report is this late.
const REPORT_PATIENCE: Duration = Duration::from_millis(250);

pub struct Task {
    pub line: Arc<Line>,
    pub inbox: mpsc::UnboundedReceiver<Command>,
    pub calls: mpsc::UnboundedReceiver<Greeted>,
    pub notify: Arc<dyn Fn() + Send + Sync>,
}

/// The requests on one stream that await their answers.
#[derive(Default)]
struct Waiting {
    last_id: u64,
    open: BTreeMap<u64, Reply>,
}

impl Waiting {
    fn add(&mut self, done: Reply) -> u64 {
        self.last_id += 1;
        self.open.retain(|_, done| !done.is_closed());
        self.open.insert(self.last_id, done);
        self.last_id
    }

    fn end(&mut self, id: u64, outcome: Result<Option<Answer>, String>) {
        if let Some(done) = self.open.remove(&id) {
            let _ = done.send(outcome);
        }
        // An empty map keeps its node.
        if self.open.is_empty() {
            self.open.clear();
        }
    }

    fn message_for(&mut self, command: Command) -> Box<ToAgent> {
        match command {
            Command::Tell(message) => message,
            Command::Ask { question, done } => Box::new(ToAgent::Ask { id: self.add(done), question: *question }),
            Command::Hold { only, done } => Box::new(ToAgent::Hold { id: self.add(done), only }),
            Command::Perform { request, done } => {
                let (members, operation) = *request;
                Box::new(ToAgent::Perform { id: self.add(done), members, operation })
            }
        }
    }
}

enum Heard {
    Report,
    Want(Box<PlaceInBuild>),
    Other,
}

/// A machine that should call and does not is dialled after all: it may not know the address yet.
async fn reach(target: Box<Target>) -> Result<Greeted, String> {
    let Some(calls) = &target.calls else { return dial::dial(&target).await };
    sleep(CALL_PATIENCE).await;
    let (program, address) = (target.program, &calls.switchboard.address);
    let silent =
        format!("its {program} has not called {address}; see `journalctl -u capi-etcd-{program}` on the machine");
    dial::dial(&target).await.map_err(|cause| format!("{silent}. When dialled, {cause}"))
}

impl Task {
    pub async fn run(mut self) {
        let mut down_since = Instant::now();
        loop {
            self.line.retargeted.notified().now_or_never();
            let target = Box::new(lock(&self.line.target).clone());
            let (program, is_dialled) = (target.program, target.calls.is_none());
            let attempt = tokio::select! {
                Some(greeted) = self.calls.next() => Ok(greeted),
                attempt = Box::pin(reach(target)) => attempt,
                () = self.line.retargeted.notified() => continue,
            };
            let cause = match attempt {
                Ok(greeted) => {
                    let Err(error) = self.follow(greeted).await;
                    down_since = Instant::now();
                    format!("the stream to its {program} broke: {error}")
                }
                Err(cause) => cause,
            };
            let previous = lock(&self.line.status).replace(Err(cause.clone()));
            let _ = self.line.tried.set(());
            if !matches!(previous, Some(Err(same)) if same == cause) {
                (self.notify)();
            }
            if is_dialled {
                let pause = (down_since.elapsed() / 50).clamp(FASTEST_REDIAL, SLOWEST_REDIAL);
                let _ = Box::pin(timeout(pause, self.line.retargeted.notified())).await;
            }
        }
    }

    async fn follow(&mut self, mut greeted: Greeted) -> Result<Infallible, FrameError> {
        loop {
            let (stream, kept) = greeted;
            {
                // What was meant for an earlier stream was planned on an earlier state.
                let mut status = lock(&self.line.status);
                while self.inbox.try_recv().is_ok() {}
                *status = Some(Ok(*kept));
            }
            let _ = self.line.tried.set(());
            (self.notify)();
            greeted = self.converse(stream).await?;
        }
    }

    /// Returns a call that takes this stream's place. What is not awaited all the time is boxed, or each of
    /// thousands of tasks would keep room for it.
    async fn converse(&mut self, mut stream: Box<dial::Stream>) -> Result<Greeted, FrameError> {
        let mut overdue = pin!(sleep(Duration::ZERO));
        let (mut pinged, mut waiting) = (Instant::now(), Waiting::default());
        loop {
            let (mut is_due, mut message, mut wanted) = (false, None, None);
            tokio::select! {
                Some(greeted) = self.calls.next() => {
                    if lock(&self.line.status).iter().flatten().all(|kept| kept.boot_id == greeted.1.boot_id) {
                        return Ok(greeted);
                    }
                    // If the machine has only rebooted, this stream soon falls silent and it calls again.
                    let from = greeted.1.address;
                    tracing::warn!(%from, "refused a call with the key of a machine that is connected; it may be a clone");
                }
                () = &mut overdue => is_due = true,
                Some(command) = self.inbox.next() => message = Some(waiting.message_for(command)),
                frame = stream.receive_frame() => match self.hear(&frame?, &mut waiting)? {
                    Heard::Report => is_due = pinged.elapsed() > HEARTBEAT / 2,
                    Heard::Want(place) => wanted = Some(place),
                    Heard::Other => {}
                },
            }
            if let Some(place) = wanted {
                let builds = lock(&self.line.target).builds.clone();
                message =
                    Some(Box::pin(async move { ToAgent::Piece { piece: builds.piece(*place).await }.into() }).await);
            } else if is_due {
                message = Some(Box::new(self.refused().unwrap_or(ToAgent::Ping)));
                pinged = Instant::now();
                overdue.as_mut().reset(pinged + HEARTBEAT + REPORT_PATIENCE);
            }
            if let Some(message) = message {
                Box::pin(stream.send(&*message)).await?;
            }
        }
    }

    fn hear(&self, frame: &[u8], waiting: &mut Waiting) -> Result<Heard, FrameError> {
        if lock(&self.line.status).iter().flatten().any(|kept| kept.is_last_report(frame)) {
            return Ok(Heard::Report);
        }
        let message = match kept::report_in(frame) {
            Some(report) => ToManager::Report(Box::new(report?)),
            None => serde_json::from_slice(frame)?,
        };
        match message {
            ToManager::Report(report) => {
                self.update(|kept| kept.take_report(*report, frame))?;
                return Ok(Heard::Report);
            }
            ToManager::WantPiece { place } => return Ok(Heard::Want(Box::new(place))),
            ToManager::Holding { desired, refusal } => self.update(|kept| {
                let held = desired.as_ref().map(|held| held.generation);
                if refusal.is_some() && held >= kept.desired()?.map(|sent| sent.generation) {
                    kept.set_desired(desired.as_deref())?;
                }
                Ok(std::mem::replace(&mut kept.refusal, refusal) != kept.refusal)
            })?,
            ToManager::Performed { id, error } => waiting.end(id, error.map_or(Ok(None), Err)),
            ToManager::Answered { id, answer } => waiting.end(id, answer.map(Some)),
            ToManager::Hello(_) | ToManager::Unknown => {}
        }
        Ok(Heard::Other)
    }

    /// A document that the agent could not store, such as on a full disk, is offered again.
    fn refused(&self) -> Option<ToAgent> {
        let status = lock(&self.line.status);
        let kept = status.as_ref()?.as_ref().ok().filter(|kept| kept.refusal.is_some())?;
        Some(ToAgent::Desire { desired: Box::new(kept.desired().ok()??) })
    }

    /// `change` returns whether it is worth a reconcile.
    fn update(&self, change: impl FnOnce(&mut Kept) -> io::Result<bool>) -> io::Result<()> {
        let is_news = lock(&self.line.status).iter_mut().flatten().next().map(change).transpose()?;
        if is_news == Some(true) {
            (self.notify)();
        }
        Ok(())
    }
}
