//! The person who asks for restores, rightly or not.

use super::{backups::url, manager::Simulation, seeds::UNREACHABLE};
use crate::{
    plan::recovery::{Restore, Unusable},
    protocol::Origin,
    state::Role,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Latest,
    First,
    /// The end of the log.
    End,
    /// One namespace.
    Part,
    Survivor,
    Mistyped,
    Unreachable,
    /// Its Secret is missing.
    Locked,
}

#[derive(Clone)]
pub struct Asked {
    pub restore: Restore,
    pub at: u32,
    /// How many stores there had been by then, and which backup was the latest.
    pub stores: usize,
    pub latest: Option<usize>,
}

impl Simulation {
    pub fn ask_for_restore(&mut self, source: Source, attested: bool) {
        let backup = |url: &str| Ok(Origin::Backup { url: url.into() });
        let (asked, latest) =
            (self.world.clock.timestamp(), || self.intent.wishes.latest.clone().ok_or(Unusable::Yet(String::new())));
        let origin = match source {
            Source::Latest => latest(),
            Source::End => latest().map(|latest| latest.until(Some("end".into()), asked)),
            Source::Part => latest().map(|of| Origin::Part { of: Box::new(of), only: <_>::default(), asked }),
            Source::First => backup(&url(0)),
            Source::Survivor => Ok(Origin::Survivor),
            Source::Mistyped => backup("bakcup/0"),
            Source::Unreachable => backup(UNREACHABLE),
            Source::Locked => Err(Unusable::Yet("its Secret is missing".into())),
        };
        let (world, clock) = (&self.world, &self.world.clock);
        let restore = Restore {
            name: format!("r{}-{}", clock.now, self.asked.len()),
            made: clock.timestamp(),
            source: format!("{source:?}"),
            origin,
            owners: Vec::new(),
            attested,
            skip_backup: false,
        };
        // The controller fails one that is there before its store.
        if self.membership.cluster.is_some() {
            self.asked.push(Asked { restore, at: clock.now, stores: world.stores.len(), latest: world.latest() });
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Asked> {
        self.asked.iter().filter(|asked| !self.membership.restores.contains_key(&asked.restore.name))
    }

    /// Whoever says that the members out of reach are stopped makes it so, and starts them again if
    /// the restore comes to nothing.
    pub fn keep_word(&mut self) {
        let promised = self.unfinished().any(|asked| asked.restore.attested);
        let is_starting = self.membership.machines.values().any(|record| record.role == Role::Initial);
        let (now, stores) = (self.world.clock.now, self.world.stores.len());
        for (name, host) in &mut self.world.hosts {
            let is_known = self.membership.machines.contains_key(name);
            if promised && !(is_known && host.is_up(now) && host.hidden_until <= now) {
                host.struck_at = host.running.map_or(host.struck_at, |_| Some(now));
                (host.disabled, host.running) = (host.disk.map(|disk| disk.store), None);
            } else if !promised && !is_starting && host.disabled.take_if(|store| *store + 1 == stores).is_some() {
                self.world.clock.stir();
            }
        }
    }
}
