//! The KubeadmControlPlane and its Secrets, with its controller, the garbage collector and Git.

use super::{World, machines::Machine};
use crate::{
    plan::migration::{Shape, Step},
    state::migration::Way,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Wiring {
    Before,
    /// On the way back, with the attempt whose stacked etcd the machine joins.
    Bridged(u64),
    After,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Secret {
    Old,
    Missing,
    New,
    Generated,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Object {
    pub wiring: Wiring,
    pub is_held: bool,
    /// Its controller goes by this, and so works for one more round after a pause.
    pub said_paused: Option<bool>,
    pub is_deleting: bool,
    pub is_orphaning: bool,
}

impl Object {
    pub fn running(wiring: Wiring) -> Self {
        Self { wiring, is_held: false, said_paused: Some(false), is_deleting: false, is_orphaning: false }
    }
}

impl World {
    pub fn wiring(&self, shape: Shape) -> Wiring {
        let attempt = self.record.as_ref().filter(|_| self.is_leaving()).map_or(0, |record| record.attempt);
        match shape {
            Shape::Before => Wiring::Before,
            Shape::Bridged => Wiring::Bridged(attempt.into()),
            Shape::After => Wiring::After,
        }
    }

    pub fn is_stacked(&self, wiring: Wiring) -> bool {
        if wiring == Wiring::After { self.is_leaving() } else { self.story.way == Way::FromStacked }
    }

    pub fn last_secrets(&self) -> [Secret; 2] {
        [Secret::New, if self.is_leaving() { Secret::Missing } else { Secret::New }]
    }

    /// Git applies its old object, which leaves our annotation alone. Only Cluster API's webhook stands in its way.
    pub fn revert(&mut self) {
        let object = self.object.unwrap_or(Object::running(Wiring::Before));
        if self.is_stacked(object.wiring) == self.is_stacked(Wiring::Before) {
            self.object = Some(Object { wiring: Wiring::Before, ..object });
        }
    }

    pub fn perform(&mut self, step: Step, seen: Option<Object>) {
        if self.object != seen {
            return;
        }
        self.object = match (step, seen) {
            (Step::Create, None) => Some(Object { is_held: true, said_paused: None, ..Object::running(Wiring::After) }),
            (Step::Wire(shape), Some(old)) if self.is_stacked(self.wiring(shape)) == self.is_stacked(old.wiring) => {
                Some(Object { wiring: self.wiring(shape), is_held: false, ..old })
            }
            (Step::Pause | Step::Resume, Some(old)) => Some(Object { is_held: step == Step::Pause, ..old }),
            (Step::Delete, Some(old)) => Some(Object { is_deleting: true, is_orphaning: true, ..old }),
            (Step::RemoveFinalizer, Some(old)) if old.is_deleting => {
                self.machines.retain(|_, _| !old.is_orphaning);
                None
            }
            _ => seen,
        };
    }

    pub fn run_controller(&mut self) {
        let Some(object) = self.object else { return };
        let is_orphaning = object.is_orphaning && self.clock.rng.u8(..3) != 0;
        let is_awake = self.clock.soon();
        let said_paused = if is_awake { Some(object.is_held) } else { object.said_paused };
        self.object = Some(Object { is_orphaning, said_paused, ..object });
        if is_awake && object.said_paused != Some(true) && self.secrets[0] == Secret::Missing {
            self.secrets[0] = Secret::Generated;
        }
        let works = is_awake && object.said_paused == Some(false);
        if works && object.is_deleting {
            self.machines.clear();
        } else if works && self.machines.values().all(|machine| machine.is_up(self.clock.now)) {
            self.roll(object.wiring);
        }
    }

    fn roll(&mut self, wiring: Wiring) {
        let is_outdated = |machine: &Machine| machine.is_worn || machine.wiring != wiring;
        let is_busy = self.machines.values().any(|m| m.is_deleting || !(m.is_joined || is_outdated(m)));
        let (count, replicas) = (self.machines.len(), self.story.replicas);
        // A health check does away with one that never joins.
        let outdated = self.machines.values_mut().filter(|m| is_outdated(m)).min_by_key(|m| m.is_joined);
        match outdated {
            _ if is_busy => {}
            Some(machine) if count > replicas || !machine.is_joined => machine.is_deleting = true,
            None if count >= replicas => {}
            _ => self.add_machine(wiring, false),
        }
        // Only a stacked object looks after members.
        if let Some(attempt) = self.open_copy().filter(|_| self.is_stacked(wiring)) {
            let members = &mut self.copies.get_mut(&attempt).unwrap().members;
            members.retain(|(_, name)| self.machines.get(name).is_some_and(|machine| !machine.is_deleting));
        }
    }
}
