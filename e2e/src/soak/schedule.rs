//! All that a seed decides. Nothing here looks at the lab or the clock.

use std::time::Duration;

use fastrand::Rng;

pub const GRACE: Duration = Duration::from_secs(15);

/// None of them destroys data: the provider's hook holds a deleted Machine until its member has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    PowerCut,
    Freeze,
    Partition,
    /// The machine stops, and starts with other addresses.
    NewAddressAtBoot,
    NewAddressWhileRunning,
    FullDisk,
    DeletedMachine,
    ManagerKill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Scaling,
    Rollout,
    VersionChange,
    Rotation,
    Drill,
}

/// What a restore goes back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Snapshot,
    Revision,
    EndOfLog,
}

pub struct Strike {
    pub after: Duration,
    pub fault: Fault,
    pub hold: Duration,
}

/// Each victim gets its strikes in turn, and all victims at the same time.
pub struct Burst {
    /// For one member each.
    pub members: Vec<Vec<Strike>>,
    pub manager: Vec<Strike>,
    /// The first victim's place among the members, or `None` for the leader. The others follow it.
    pub first_victim: Option<u8>,
    /// How long the store is whole before the next burst. Only then does the provider do planned work.
    pub lull: Duration,
}

pub struct Schedule {
    random: Rng,
    /// They are asked for in this order, over and over.
    pub operations: [Operation; 5],
    /// The store begins on the first, and moves to each in turn.
    pub versions: [&'static str; 4],
    points: [Point; 3],
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut operations =
            [Operation::Scaling, Operation::Rollout, Operation::VersionChange, Operation::Rotation, Operation::Drill];
        random.shuffle(&mut operations);
        let mut versions = ["v3.5.36", "v3.6.17", "v3.7.4", "v3.6.17"];
        versions.rotate_left(random.usize(..4));
        let mut points = [Point::Snapshot, Point::Revision, Point::EndOfLog];
        random.shuffle(&mut points);
        Self { random, operations, versions, points }
    }

    pub fn next_point(&mut self) -> Point {
        self.points.rotate_left(1);
        self.points[0]
    }

    pub fn next_burst(&mut self) -> Burst {
        // Two victims cost a store of three its quorum, and three a store of five.
        let victims = self.one_of([1, 1, 2, 2, 2, 3]);
        let mut members: Vec<Vec<_>> = (0..victims).map(|_| self.short_strikes()).collect();

        // Each of these keeps the provider busy long after the burst, so a burst has at most one.
        match self.random.u8(..8) {
            0 | 1 => {
                let fault = self.one_of([Fault::PowerCut, Fault::Freeze, Fault::Partition, Fault::FullDisk]);
                let hold = GRACE + self.milliseconds(3000, 7000);
                members[0] = vec![Strike { hold, ..self.strike(fault) }];
            }
            2 | 3 => {
                let place = self.random.usize(..members[0].len());
                members[0].insert(place, self.strike(Fault::DeletedMachine));
            }
            4 => members[0].insert(0, self.strike(Fault::NewAddressWhileRunning)),
            _ => {}
        }

        let kills = self.one_of([0, 1, 1, 2]);
        let kill = |_| Strike { after: self.milliseconds(0, 5000), ..self.strike(Fault::ManagerKill) };
        let manager = (0..kills).map(kill).collect();
        let first_victim = self.random.bool().then(|| self.random.u8(..));
        Burst { members, manager, first_victim, lull: self.milliseconds(4000, 10_000) }
    }

    fn short_strikes(&mut self) -> Vec<Strike> {
        use Fault::{Freeze, FullDisk, NewAddressAtBoot, Partition, PowerCut};
        let count = self.random.u8(3..=5);
        let strike = |_| {
            let fault = self.one_of([PowerCut, Freeze, Freeze, Partition, Partition, NewAddressAtBoot, FullDisk]);
            self.strike(fault)
        };
        (0..count).map(strike).collect()
    }

    fn strike(&mut self, fault: Fault) -> Strike {
        let hold = match fault {
            Fault::DeletedMachine | Fault::NewAddressWhileRunning => Duration::ZERO,
            // etcd notices only when its database next grows.
            Fault::FullDisk => self.milliseconds(1500, 3500),
            _ => self.milliseconds(200, 2500),
        };
        Strike { after: self.milliseconds(0, 1000), fault, hold }
    }

    fn one_of<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }

    fn milliseconds(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_millis(self.random.u64(least..=most))
    }
}
