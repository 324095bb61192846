//! The manager's streams to agents and proxies: one task for each machine, which dials or takes a
//! call, checks who is there and keeps the latest report.

mod builds;
mod dial;
mod kept;
mod pass;
mod stream;
mod switchboard;
mod tls;

pub use builds::Builds;
pub use dial::WRONG_CLOCK;
pub use pass::Pass;
pub use switchboard::{Calls, Switchboard};

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::channel::mpsc;
use jiff::SignedDuration;
use tokio::{
    sync::{Notify, SetOnce, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use self::{dial::Greeted, kept::Kept};
use crate::{
    domain::Redacted,
    protocol::{Answer, Desired, Leaf, Member, Operation, Question, Report, Roster, ToAgent, Update, WITH_QUESTIONS},
    sync::lock,
};

/// Above the agent's own limits for the read, the operation and the report that follows.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(25);

/// Beyond the agent's own limit.
const ANSWER_DELAY: Duration = Duration::from_secs(1);

/// Whom to dial, and how to know them.
#[derive(Clone)]
pub struct Target {
    /// `agent` or `proxy`, for messages.
    pub program: &'static str,
    pub addresses: Vec<IpAddr>,
    pub calls: Option<Calls>,
    pub expect: Expect,
    pub pass: Arc<Pass>,
    pub builds: Arc<Builds>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    /// Any key over which this token is proved.
    Token(Redacted),
    /// The key with this fingerprint, and no other.
    Key(String),
}

/// An authenticated agent.
#[derive(Clone, Debug)]
pub struct Session {
    pub key: String,
    /// The address that was dialled, or that the call came from.
    pub address: IpAddr,
    pub requests: Arc<BTreeMap<Leaf, String>>,
    /// The document that the agent holds, or the one on its way there.
    pub desired: Option<Arc<Desired>>,
    pub report: Report,
    /// How far the machine's clock is ahead of the manager's, if they differ by more than delays explain.
    pub clock_error: Option<SignedDuration>,
}

/// `None` until the first attempt to connect has ended.
type Status = Option<Result<Kept, String>>;

type Reply = oneshot::Sender<Result<Option<Answer>, String>>;

enum Command {
    Ask { question: Box<Question>, done: Reply },
    Tell(Box<ToAgent>),
    Hold { only: Option<Vec<IpAddr>>, done: Reply },
    Perform { request: Box<(Vec<Member>, Operation)>, done: Reply },
}

/// What a link shares with its task and with the switchboard. Tokio's channels would take a kilobyte more, on each of
/// thousands.
struct Line {
    target: Mutex<Target>,
    retargeted: Notify,
    status: Mutex<Status>,
    tried: SetOnce<()>,
    commands: mpsc::UnboundedSender<Command>,
    calls: mpsc::UnboundedSender<Greeted>,
}

/// The stream closes when the last clone is dropped.
#[derive(Clone)]
pub struct Link {
    line: Arc<Line>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Link {
    /// `notify` is called whenever there is something new to plan on.
    pub fn open(target: Target, notify: Arc<dyn Fn() + Send + Sync>) -> Self {
        let ((commands, inbox), (calls, callers)) = (mpsc::unbounded(), mpsc::unbounded());
        let (retargeted, status, tried) = Default::default();
        let line = Arc::new(Line { target: target.into(), retargeted, status, tried, commands, calls });
        line.plug_in();
        let task = stream::Task { line: line.clone(), inbox, calls: callers, notify };
        Self { line, _task: Arc::new(AbortOnDropHandle::new(tokio::spawn(task.run()))) }
    }

    pub fn retarget(&self, new: Target) {
        let mut target = lock(&self.line.target);
        // More names that it may call by are no reason to dial again.
        if (&target.addresses, &target.expect, &target.pass.control_ca.fingerprint)
            != (&new.addresses, &new.expect, &new.pass.control_ca.fingerprint)
        {
            self.line.retargeted.notify_one();
        }
        *target = new;
        drop(target);
        // Every time, since a machine that has gone may have had the same address and taken the line.
        self.line.plug_in();
    }

    pub async fn first_attempt(&self) {
        self.line.tried.wait().await;
    }

    pub fn has_tried(&self) -> bool {
        self.line.tried.initialized()
    }

    pub fn session(&self) -> Result<Session, String> {
        self.read(Kept::session)
    }

    /// Costs less than the whole session.
    pub fn report(&self) -> Result<Report, String> {
        self.read(Kept::report)
    }

    pub fn is_up(&self) -> bool {
        matches!(*lock(&self.line.status), Some(Ok(_)))
    }

    fn read<T>(&self, part: fn(&Kept) -> std::io::Result<T>) -> Result<T, String> {
        let known = lock(&self.line.status).as_ref().map(|status| part(status.as_ref()?).map_err(|e| e.to_string()));
        known.unwrap_or_else(|| Err(format!("its {} is being dialled", lock(&self.line.target).program)))
    }

    /// Dropped if the stream is down: the agent says what it holds when it is back.
    pub fn desire(&self, desired: Desired) {
        if let Some(Ok(kept)) = &mut *lock(&self.line.status)
            && kept.set_desired(Some(&desired)).is_ok()
        {
            self.tell(ToAgent::Desire { desired: Box::new(desired) });
        }
    }

    /// Sends a proxy a roster, unless it has that one or a later.
    pub fn offer(&self, roster: &Roster, lingering: &[IpAddr]) {
        let held = self.report().ok().and_then(|report| report.proxy);
        if held.is_some_and(|held| held.roster.number < roster.number) {
            self.tell(ToAgent::Roster { roster: roster.clone(), lingering: lingering.to_vec() });
        }
    }

    /// Dropped if the stream is down.
    fn tell(&self, message: ToAgent) {
        let _ = self.line.commands.unbounded_send(Command::Tell(Box::new(message)));
    }

    pub fn update(&self, update: Update) {
        self.tell(ToAgent::Update { update });
    }

    /// Returns once a proxy holds requests back. One that is too old for that never answers.
    pub async fn hold(&self, only: Option<Vec<IpAddr>>) {
        let (done, outcome) = oneshot::channel();
        let _ = self.line.commands.unbounded_send(Command::Hold { only, done });
        let _ = outcome.await;
    }

    pub fn release(&self) {
        self.tell(ToAgent::Release);
    }

    pub async fn ask(&self, question: Question) -> Result<Answer, String> {
        let (program, limit) = (lock(&self.line.target).program, question.time_limit() + ANSWER_DELAY);
        if self.report()?.protocol < WITH_QUESTIONS {
            return Err(format!("its {program} is too old for that; see AgentsUpToDate"));
        }
        let (done, outcome) = oneshot::channel();
        let _ = self.line.commands.unbounded_send(Command::Ask { question: Box::new(question), done });
        let answer = timeout(limit, outcome).await.ok().and_then(Result::ok).transpose()?;
        answer.flatten().ok_or_else(|| format!("its {program} did not answer"))
    }

    pub async fn perform(&self, members: Vec<Member>, operation: Operation) -> Result<(), String> {
        let (done, outcome) = oneshot::channel();
        let _ = self.line.commands.unbounded_send(Command::Perform { request: Box::new((members, operation)), done });
        match timeout(OPERATION_TIMEOUT, outcome).await {
            Ok(Ok(outcome)) => outcome.map(drop),
            _ => Err("the agent did not answer".into()),
        }
    }
}

/// Each machine's session, or why it has none.
pub type Sessions = std::collections::BTreeMap<String, Result<Session, String>>;
