//! The roster on disk: the manager's latest, and members that root has set over it.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::spawn_blocking, time::timeout};

use super::pool::Pool;
use crate::{
    agent::{
        Error,
        files::{self, Access},
    },
    protocol::Roster,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Each file has one writer, so nothing is locked, and root writes in no folder of the proxy's.
#[derive(Clone)]
pub struct Paths {
    pub roster: PathBuf,
    pub by_hand: PathBuf,
}

impl Paths {
    pub fn of_host() -> Self {
        Self {
            roster: "/var/lib/capi-etcd-proxy/roster.json".into(),
            by_hand: "/etc/capi-etcd/proxy-members.json".into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct ByHand {
    /// The roster whose members these replace. They lapse with the next.
    number: u64,
    members: BTreeMap<String, Vec<IpAddr>>,
}

pub struct Store {
    paths: Paths,
    roster: Roster,
    by_hand: Option<ByHand>,
    by_hand_is_damaged: bool,
}

impl Store {
    /// No file can make this fail: `initial` is better than no proxy.
    pub fn open(paths: Paths, initial: Roster) -> Self {
        let stored = files::read_json::<Roster>(&paths.roster).unwrap_or_else(|error| {
            tracing::warn!(%error, "the stored roster is damaged, so the installer's is used");
            None
        });
        // Every field has a default, so JSON that is no roster at all reads as one without CAs.
        let stored = stored.filter(|stored| stored.number >= initial.number && !stored.control_cas.is_empty());
        let mut store = Self { paths, roster: stored.unwrap_or(initial), by_hand: None, by_hand_is_damaged: false };
        store.read_by_hand();
        store
    }

    pub fn in_force(&self) -> Roster {
        let members = self.members_by_hand().unwrap_or(&self.roster.members).clone();
        Roster { members, ..self.roster.clone() }
    }

    pub fn members_by_hand(&self) -> Option<&BTreeMap<String, Vec<IpAddr>>> {
        self.by_hand.as_ref().filter(|by_hand| by_hand.number >= self.roster.number).map(|by_hand| &by_hand.members)
    }

    /// Each address is a member, and its name.
    pub fn set_by_hand(&mut self, addresses: &[IpAddr]) -> Result<(), Error> {
        let members = addresses.iter().map(|address| (address.to_string(), vec![*address])).collect();
        let by_hand = ByHand { number: self.roster.number, members };
        files::write(&self.paths.by_hand, &serde_json::json!(by_hand).to_string(), Access::Public)?;
        self.by_hand = Some(by_hand);
        Ok(())
    }

    /// Ignores a roster whose number is not higher.
    pub fn take(&mut self, roster: Roster) -> Result<(), Error> {
        if roster.number > self.roster.number {
            files::write_json(&self.paths.roster, &roster)?;
            self.roster = roster;
        }
        Ok(())
    }

    fn read_by_hand(&mut self) {
        let read = files::read_json(&self.paths.by_hand);
        let was_damaged = std::mem::replace(&mut self.by_hand_is_damaged, read.is_err());
        match read {
            Ok(by_hand) => self.by_hand = by_hand,
            Err(_) if was_damaged => {}
            Err(error) => tracing::warn!(%error, "ignoring a damaged file; `proxy set-members` writes it anew"),
        }
    }

    /// Returns where to offer rosters, and the task that keeps `pool` on the one in force.
    pub fn keep(mut self, pool: Pool) -> (mpsc::Sender<Roster>, impl Future<Output = ()> + Send) {
        let (offers, mut offered) = mpsc::channel::<Roster>(1);
        let open = offers.clone();
        let keeping = async move {
            // Root's command has to work even if the control side is gone.
            let _open = open;
            loop {
                let offer = timeout(POLL_INTERVAL, offered.recv()).await.ok().flatten();
                // A slow disk must not hold up the one thread that forwards.
                let work = spawn_blocking(move || {
                    self.read_by_hand();
                    (offer.map(|roster| self.take(roster)), self)
                });
                let Ok((taken, store)) = work.await else { return };
                self = store;
                pool.follow(self.in_force());
                if let Some(taken) = taken {
                    pool.set_problem(taken.err().map(|error| format!("cannot store a roster: {error}")));
                }
            }
        };
        (offers, keeping)
    }
}
