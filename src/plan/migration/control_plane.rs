//! The phases that change the KubeadmControlPlane. Each puts right whatever Git or a user has put back meanwhile.

use super::{Consumer, ControlPlane, Outcome, Planner, Shape, Step};
use crate::{api::Reason, state::migration::Phase};

fn missing() -> Outcome {
    Outcome::Stopped("the KubeadmControlPlane is gone, or is being deleted".into())
}

impl<'a> Planner<'a> {
    fn control_plane(&self) -> Option<&'a ControlPlane> {
        self.seen.control_plane.as_ref().filter(|object| !object.is_deleting)
    }

    fn step(&mut self, step: Step, stage: &str) -> Outcome {
        self.plan.step = Some(step);
        Outcome::Waits(stage.into())
    }

    fn wire(&mut self, object: &ControlPlane, shape: Shape) -> Option<Outcome> {
        let is_due = object.is_held || !object.shapes.contains(&shape);
        is_due.then(|| self.step(Step::Wire(shape), "changing the KubeadmControlPlane"))
    }

    /// Until the control plane has its number of machines, all of them joined and as wanted.
    pub(super) fn awaited_machines(&self, is_wanted: impl Fn(&Consumer) -> bool) -> Option<String> {
        let (machines, replicas) = (&self.seen.machines, self.seen.control_plane.as_ref().map_or(0, |o| o.replicas));
        let first = |is_it: &dyn Fn(&Consumer) -> bool| machines.iter().find(|(_, m)| is_it(m)).map(|(name, _)| name);
        let stage = (first(&|machine| machine.is_deleting).map(|name| format!("machine {name} is being deleted")))
            .or_else(|| {
                first(&|machine| machine.node.is_none()).map(|name| format!("machine {name} has not joined yet"))
            })
            .or_else(|| {
                first(&|machine| !is_wanted(machine)).map(|name| format!("machine {name} is yet to be replaced"))
            })
            .or_else(|| (machines.len() != replicas || replicas == 0).then(|| "the control plane is scaling".into()))?;
        let done = machines.values().filter(|machine| is_wanted(machine) && machine.node.is_some()).count();
        Some(format!("{} of {replicas} machines are done; {stage}", done.min(replicas)))
    }

    fn awaited_bridges(&self) -> Option<String> {
        self.seen.machines.iter().find_map(|(name, machine)| {
            let cause = match &machine.bridge {
                Err(cause) => cause.clone(),
                Ok(bridge) if !bridge.copies.contains(&self.migration.key()) => {
                    format!("it cannot read the copy: {}", bridge.problem.as_deref().unwrap_or("it finds another"))
                }
                Ok(bridge) if !bridge.is_used => "its API server does not use it yet".into(),
                Ok(_) => return None,
            };
            Some(format!("the bridge on machine {name} is not ready: {cause}"))
        })
    }

    /// It ends with the control plane paused, so that no machine comes or goes around the switch.
    pub(super) fn bridge(&mut self) -> Outcome {
        let Some(object) = self.control_plane() else { return missing() };
        let machines = self.awaited_machines(|machine| machine.is_bridged).map(Outcome::Waits);
        let awaited = (machines.or_else(|| self.awaited_copy()))
            .or_else(|| self.awaited_members().or_else(|| self.awaited_bridges()).map(Outcome::Waits))
            .or_else(|| self.seen.obstacle.clone().map(|(_, message)| Outcome::Stopped(message)));
        match awaited {
            None if object.shapes.contains(&Shape::Bridged) && object.has_stopped => Outcome::Enters(Phase::Switching),
            None if object.shapes.contains(&Shape::Bridged) => {
                self.step(Step::Pause, "pausing the KubeadmControlPlane")
            }
            awaited => self.wire(object, Shape::Bridged).or(awaited).unwrap_or_else(missing),
        }
    }

    /// Cluster API refuses to change an object between stacked and external etcd, but lets a new one adopt its Machines.
    pub(super) fn replace(&mut self) -> Outcome {
        let is_saved = self.migration.saved.is_some();
        match &self.seen.control_plane {
            // With no Machines to adopt, it would make a new cluster.
            None if is_saved && !self.seen.machines.is_empty() => {
                self.step(Step::Create, "making the KubeadmControlPlane again")
            }
            Some(object) if object.is_deleting && is_saved && !object.has_dependents => {
                self.step(Step::RemoveFinalizer, "deleting the KubeadmControlPlane")
            }
            Some(object) if object.is_deleting && is_saved => {
                self.plan.step = (!object.has_stopped).then_some(Step::Pause);
                Outcome::Waits("waiting for the old KubeadmControlPlane to let go of its Machines and Secrets".into())
            }
            None | Some(ControlPlane { is_deleting: true, .. }) => missing(),
            Some(object) if self.is_last_kind(object) => Outcome::Enters(Phase::RollingOut),
            // One that runs would delete its Machines, and would make new CAs for Secrets that are missing.
            Some(object) if !object.has_stopped => self.step(Step::Pause, "pausing the KubeadmControlPlane"),
            Some(_) if !self.seen.has_secrets => self.step(Step::HandOverSecrets, "replacing its etcd Secrets"),
            Some(object) => {
                self.migration.saved.get_or_insert_with(|| object.json.clone());
                self.step(Step::Delete, "deleting the KubeadmControlPlane, and keeping its Machines")
            }
        }
    }

    fn is_last_kind(&self, object: &ControlPlane) -> bool {
        object.is_stacked == self.migration.way.is_leaving() && self.seen.has_secrets
    }

    pub(super) fn roll_out(&mut self) -> Outcome {
        let Some(object) = self.control_plane().filter(|object| self.is_last_kind(object)) else {
            return Outcome::Enters(Phase::Replacing);
        };
        let is_leaving = self.migration.way.is_leaving();
        let awaited = self.awaited_machines(|machine| !machine.has_bridge && machine.is_stacked == is_leaving);
        if let Some(outcome) = self.wire(object, Shape::After).or(awaited.map(Outcome::Waits)) {
            return outcome;
        }
        if is_leaving {
            self.migration.saved = None;
            return Outcome::Enters(Phase::Left);
        }
        self.tell(false, Reason::Adopted, "the control plane runs on this store".into());
        Outcome::Ends
    }

    pub(super) fn unbridge(&mut self) -> Outcome {
        let fenced = self.awaited_unfencing();
        let Some(object) = self.control_plane() else { return missing() };
        let bridged = self.seen.machines.values().any(|machine| machine.has_bridge);
        let awaited = self.awaited_machines(|machine| !machine.has_bridge).filter(|_| bridged);
        match self.wire(object, Shape::Before).or(fenced).or(awaited.map(Outcome::Waits)) {
            Some(outcome) => outcome,
            None if self.migration.way.is_leaving() => self.undone(),
            None => Outcome::Enters(Phase::Clearing),
        }
    }
}
