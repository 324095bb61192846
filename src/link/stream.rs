//! The task behind a link.

use std::{collections::HashMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Command, Session, Status, Target,
    dial::{self, Greeted},
};
use crate::protocol::{FrameError, HEARTBEAT, ToAgent, ToManager};

/// Redials start this fast, so that a booting machine is found at once, and slow down with time.
const FASTEST_REDIAL: Duration = Duration::from_millis(50);
const SLOWEST_REDIAL: Duration = Duration::from_secs(2);
/// Longer than a machine's pause between calls.
const CALL_PATIENCE: Duration = Duration::from_secs(3);
/// A ping follows a report, which saves a wake-up and a packet on each of thousands of streams.
/// It goes by itself only when that report is this late.
const REPORT_PATIENCE: Duration = Duration::from_millis(250);

pub struct Task {
    pub targets: watch::Receiver<Target>,
    pub status: watch::Sender<Status>,
    pub inbox: mpsc::UnboundedReceiver<Command>,
    pub calls: mpsc::UnboundedReceiver<Greeted>,
    pub notify: Box<dyn Fn() + Send + Sync>,
}

/// A machine that should call and does not is dialled after all: it may not know the address yet.
async fn reach(target: Target) -> Result<Greeted, String> {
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
            let target = self.targets.borrow_and_update().clone();
            let (program, is_dialled) = (target.program, target.calls.is_none());
            let attempt = tokio::select! {
                Some(greeted) = self.calls.next() => Ok(greeted),
                attempt = Box::pin(reach(target)) => attempt,
                Ok(()) = self.targets.changed() => continue,
            };
            let cause = match attempt {
                Ok(greeted) => {
                    let Err(error) = self.follow(greeted).await;
                    down_since = Instant::now();
                    format!("the stream to its {program} broke: {error}")
                }
                Err(cause) => cause,
            };
            let previous = self.status.send_replace(Some(Err(cause.clone())));
            if !matches!(previous, Some(Err(same)) if same == cause) {
                (self.notify)();
            }
            if is_dialled {
                let pause = (down_since.elapsed() / 50).clamp(FASTEST_REDIAL, SLOWEST_REDIAL);
                let _ = timeout(pause, self.targets.changed()).await;
            }
        }
    }

    async fn follow(&mut self, mut greeted: Greeted) -> Result<Infallible, FrameError> {
        loop {
            let (stream, session) = greeted;
            // What was meant for an earlier stream was planned on an earlier state.
            self.status.send_modify(|status| {
                while self.inbox.try_recv().is_ok() {}
                *status = Some(Ok(*session));
            });
            (self.notify)();
            greeted = self.converse(stream).await?;
        }
    }

    /// Returns a call that takes this stream's place.
    async fn converse(&mut self, mut stream: Box<dial::Stream>) -> Result<Greeted, FrameError> {
        let mut overdue = pin!(sleep(Duration::ZERO));
        let mut pinged = Instant::now();
        let mut waiting = HashMap::new();
        let mut last_id = 0;
        loop {
            let mut is_due = false;
            tokio::select! {
                Some(greeted) = self.calls.next() => {
                    if self.status.borrow().iter().flatten().all(|session| session.boot_id == greeted.1.boot_id) {
                        return Ok(greeted);
                    }
                    // If the machine has only rebooted, this stream soon falls silent and it calls again.
                    let from = greeted.1.address;
                    tracing::warn!(%from, "refused a call with the key of a machine that is connected; it may be a clone");
                }
                () = &mut overdue => is_due = true,
                Some(command) = self.inbox.next() => match command {
                    Command::Desire(desired) => {
                        let desired = Box::new(Arc::unwrap_or_clone(desired));
                        stream.send(&ToAgent::Desire { desired }).await?;
                    }
                    Command::Tell(message) => stream.send(&*message).await?,
                    Command::Hold { only, done } => {
                        last_id += 1;
                        waiting.insert(last_id, done);
                        stream.send(&ToAgent::Hold { id: last_id, only }).await?;
                    }
                    Command::Perform { request, done } => {
                        let (members, operation) = *request;
                        last_id += 1;
                        waiting.insert(last_id, done);
                        stream.send(&ToAgent::Perform { id: last_id, members, operation }).await?;
                    }
                },
                message = stream.receive() => match message? {
                    ToManager::Report(report) => {
                        is_due = pinged.elapsed() > HEARTBEAT / 2;
                        self.update(|session| session.report.replace(*report));
                    }
                    ToManager::Holding { desired, refusal } => self.update(|session| {
                        let sent = session.desired.as_ref().map(|sent| sent.generation);
                        if refusal.is_some() && desired.as_ref().map(|held| held.generation) >= sent {
                            session.desired = desired.map(Arc::from);
                        }
                        std::mem::replace(&mut session.refusal, refusal) != session.refusal
                    }),
                    ToManager::Performed { id, error } => {
                        if let Some(done) = waiting.remove(&id) {
                            let _ = done.send(error);
                        }
                    }
                    ToManager::WantPiece { place } => {
                        let builds = self.targets.borrow().builds.clone();
                        let piece = Box::pin(builds.piece(place)).await;
                        stream.send(&ToAgent::Piece { piece }).await?;
                    }
                    ToManager::Hello(_) | ToManager::Unknown => {}
                },
            }
            if is_due {
                stream.send(&self.refused().unwrap_or(ToAgent::Ping)).await?;
                pinged = Instant::now();
                overdue.as_mut().reset(pinged + HEARTBEAT + REPORT_PATIENCE);
            }
        }
    }

    /// A document that the agent could not store, such as on a full disk, is offered again.
    fn refused(&self) -> Option<ToAgent> {
        let status = self.status.borrow();
        let session = status.as_ref()?.as_ref().ok().filter(|session| session.refusal.is_some())?;
        Some(ToAgent::Desire { desired: Box::new(session.desired.as_deref()?.clone()) })
    }

    /// `change` returns whether it is worth a reconcile.
    fn update(&self, change: impl FnOnce(&mut Session) -> bool) {
        let news = self.status.send_if_modified(|status| match status {
            Some(Ok(session)) => change(session),
            _ => false,
        });
        if news {
            (self.notify)();
        }
    }
}
