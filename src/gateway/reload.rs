//! Keeps the rules in step with the files and the board, and knows when nothing runs under older ones.

use std::{
    convert::Infallible,
    io,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{oneshot, watch},
    task::spawn_blocking,
    time::sleep,
};

use super::{
    Settings,
    board::{Board, Verdicts},
    grpc::{self, Status},
    rules::{Files, Rules},
};

const POLL: Duration = Duration::from_millis(200);
const POLL_IN_A_MOVE: Duration = Duration::from_millis(100);
const POLL_IN_A_HOLD: Duration = Duration::from_millis(10);
/// How long a write whose outcome nobody saw is given to land.
pub const SETTLE: Duration = Duration::from_secs(2);

struct Generations {
    current: Arc<Rules>,
    /// Each lives for as long as some `Pass` holds it.
    older: Vec<Weak<Rules>>,
}

#[derive(Clone)]
pub struct InForce(watch::Receiver<Generations>);

/// The future does the reloading, and ends only if that fails.
pub fn start(settings: Arc<Settings>) -> (InForce, impl Future<Output = io::Result<Infallible>>) {
    let (mut files, mut verdicts) = (Files::read(&settings), Verdicts::new());
    let current = Arc::new(Rules::first(&settings).next(&settings, &files, &verdicts));
    let (mut board, mut moves) = (Board::new(current.local.unwatched_store()), files.undecided_moves());
    let (generations, receiver) = watch::channel(Generations { current, older: Vec::new() });
    let reloading = async move {
        loop {
            let pause = if moves.is_empty() { POLL } else { POLL_IN_A_MOVE };
            sleep(if board.is_holding() { POLL_IN_A_HOLD } else { pause }).await;
            let settings = settings.clone();
            let (found, settings) = spawn_blocking(move || (Files::read(&settings), settings)).await?;
            if found != files {
                moves = found.undecided_moves();
            }
            let (posted, mut rules) = (board.verdicts(&moves).await, generations.borrow().current.clone());
            if found != files || posted != verdicts {
                let next;
                (next, files, verdicts) =
                    spawn_blocking(move || (rules.next(&settings, &found, &posted), found, posted)).await?;
                generations.send_modify(|generations| generations.advance(next));
                rules = generations.borrow().current.clone();
            }
            board.mark_full_tenants(&rules).await;
            let is_obeyed = generations.borrow().is_settled();
            board.answer(&moves, is_obeyed).await;
        }
    };
    (InForce(receiver), reloading)
}

impl Generations {
    fn is_settled(&self) -> bool {
        self.older.iter().all(|rules| rules.strong_count() == 0)
    }

    fn advance(&mut self, next: Rules) {
        self.older.retain(|rules| rules.strong_count() > 0);
        self.older.push(Arc::downgrade(&self.current));
        self.current = Arc::new(next);
    }
}

impl InForce {
    pub fn pass(&self) -> Pass {
        let mut generations = self.0.clone();
        let rules = generations.borrow_and_update().current.clone();
        Pass { rules, generations }
    }

    /// The digest of the orders, or why they are not in force.
    pub fn digest(&self) -> Result<String, String> {
        let generations = self.0.borrow();
        if !generations.is_settled() {
            return Err("requests under earlier orders are still ending".into());
        }
        generations.current.digest.clone()
    }
}

/// Held by whatever new orders could forbid. It keeps their digest back until it has been checked
/// against them, or is dropped.
pub struct Pass {
    rules: Arc<Rules>,
    generations: watch::Receiver<Generations>,
}

impl Pass {
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Gives way to one for the next rules, once there are any.
    pub async fn renew(&mut self) {
        let _ = self.generations.changed().await;
        self.rules = self.generations.borrow_and_update().current.clone();
    }

    /// Does `work` for as long as `allowed` says so of each change, from old rules to new.
    pub async fn guard<T>(
        &mut self,
        allowed: impl Fn(&Rules, &Rules) -> bool,
        work: impl Future<Output = T>,
    ) -> Result<T, Status> {
        let forbidden = async {
            while self.generations.changed().await.is_ok() {
                let next = self.generations.borrow_and_update().current.clone();
                if !allowed(&self.rules, &next) {
                    break;
                }
                self.rules = next;
            }
        };
        tokio::select! {
            biased;
            () = forbidden => Err(Status::unavailable("the etcd gateway's orders have changed; try again")),
            outcome = work => Ok(outcome),
        }
    }

    /// Does a write to its end, whatever the client and the orders do, since cancelling would not
    /// take it back.
    pub async fn see_through<T: Send + 'static>(
        mut self,
        allowed: impl Fn(&Rules, &Rules) -> bool + Send + Sync + 'static,
        write: impl Future<Output = Result<T, Status>> + Send + 'static,
    ) -> Result<T, Status> {
        let (report, outcome) = oneshot::channel();
        let write = Box::pin(write);
        tokio::spawn(async move {
            let mut work = pin!(async {
                let outcome = write.await;
                let in_doubt = outcome.as_ref().is_err_and(grpc::leaves_doubt);
                let _ = report.send(outcome);
                if in_doubt {
                    sleep(SETTLE).await;
                }
            });
            if self.guard(allowed, &mut work).await.is_err() {
                work.await;
            }
            drop(self);
        });
        outcome.await.map_err(|_| Status::unknown("the etcd gateway lost track of the write"))?
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    fn rules(digest: &str) -> Rules {
        let mut rules = Rules::first(&super::super::rules::tests::settings());
        rules.digest = Ok(digest.into());
        rules
    }

    fn in_force() -> (watch::Sender<Generations>, InForce) {
        let (sender, receiver) = watch::channel(Generations { current: rules("old").into(), older: Vec::new() });
        (sender, InForce(receiver))
    }

    #[tokio::test(start_paused = true)]
    async fn new_orders_end_what_they_forbid_and_leave_the_rest() {
        let (generations, in_force) = in_force();
        let [allowed, forbidden] = [true, false].map(|allowed| {
            let mut pass = in_force.pass();
            tokio::spawn(async move { pass.guard(|_, _| allowed, pending::<()>()).await })
        });
        generations.send_modify(|generations| generations.advance(rules("new")));
        assert!(in_force.digest().is_err());
        sleep(POLL).await;
        assert_eq!(in_force.digest(), Ok("new".into()));
        assert_eq!((allowed.is_finished(), forbidden.is_finished()), (false, true));
    }

    #[tokio::test(start_paused = true)]
    async fn the_digest_waits_for_a_forbidden_write_even_if_its_client_has_gone() {
        let (generations, in_force) = in_force();
        let (finish, finished) = oneshot::channel::<Result<(), Status>>();
        let client = tokio::spawn(in_force.pass().see_through(|_, _| false, async { finished.await.unwrap() }));
        sleep(POLL).await;
        client.abort();
        generations.send_modify(|generations| generations.advance(rules("new")));
        sleep(10 * SETTLE).await;
        assert!(in_force.digest().is_err());
        finish.send(Err(Status::unavailable("etcdserver: request timed out"))).unwrap();
        sleep(SETTLE / 2).await;
        assert!(in_force.digest().is_err());
        sleep(SETTLE).await;
        assert_eq!(in_force.digest(), Ok("new".into()));
    }
}
