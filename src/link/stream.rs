//! The task behind a link.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, interval, timeout},
};

use super::{Command, Session, Status, Target, dial};
use crate::protocol::{FrameError, HEARTBEAT, ToAgent, ToManager};

/// Redials start this fast, so that a booting machine is found at once, and slow down with time.
const FASTEST_REDIAL: Duration = Duration::from_millis(50);
const SLOWEST_REDIAL: Duration = Duration::from_secs(2);

pub struct Task {
    pub targets: watch::Receiver<Target>,
    pub status: watch::Sender<Status>,
    pub inbox: mpsc::UnboundedReceiver<Command>,
    pub notify: Box<dyn Fn() + Send + Sync>,
}

impl Task {
    pub async fn run(mut self) {
        let mut down_since = Instant::now();
        loop {
            let target = self.targets.borrow_and_update().clone();
            let attempt = tokio::select! {
                attempt = dial::dial(&target) => attempt,
                Ok(()) = self.targets.changed() => continue,
            };
            // What was meant for an earlier stream was planned on an earlier state.
            while self.inbox.try_recv().is_ok() {}
            let cause = match attempt {
                Ok((stream, session)) => {
                    self.status.send_replace(Some(Ok(session)));
                    (self.notify)();
                    let Err(error) = self.converse(stream).await;
                    down_since = Instant::now();
                    format!("the stream to its agent broke: {error}")
                }
                Err(cause) => cause,
            };
            let previous = self.status.send_replace(Some(Err(cause.clone())));
            if !matches!(previous, Some(Err(same)) if same == cause) {
                (self.notify)();
            }
            let pause = (down_since.elapsed() / 50).clamp(FASTEST_REDIAL, SLOWEST_REDIAL);
            let _ = timeout(pause, self.targets.changed()).await;
        }
    }

    async fn converse(&mut self, mut stream: dial::Stream) -> Result<Infallible, FrameError> {
        let mut heartbeat = interval(HEARTBEAT);
        let mut waiting = HashMap::new();
        let mut last_id = 0;
        loop {
            tokio::select! {
                _ = heartbeat.tick() => stream.send(&self.refused().unwrap_or(ToAgent::Ping)).await?,
                Some(command) = self.inbox.recv() => match command {
                    Command::Desire(desired) => {
                        let desired = Box::new(Arc::unwrap_or_clone(desired));
                        stream.send(&ToAgent::Desire { desired }).await?;
                    }
                    Command::Perform { members, operation, done } => {
                        last_id += 1;
                        waiting.insert(last_id, done);
                        stream.send(&ToAgent::Perform { id: last_id, members, operation }).await?;
                    }
                },
                message = stream.receive() => match message? {
                    ToManager::Report(report) => self.update(|session| {
                        let news = report.is_news_after(&session.report);
                        session.report = *report;
                        news
                    }),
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
                    ToManager::Hello(_) | ToManager::Unknown => {}
                },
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
