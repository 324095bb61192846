//! When a store's backups are proved, and on which machine.
//!
//! A drill loads a machine's disk, so it runs only while the store can spare that member, and ends as soon as it cannot.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    domain::Schedule,
    protocol::{Proof, Report, WITH_LOG},
    state::drills::{Drills, Ended, Running},
};

/// Far longer than the largest store takes.
const LONGEST: SignedDuration = SignedDuration::from_hours(2);
/// So that an alert ends soon after its cause.
const AFTER_FAILURE: SignedDuration = SignedDuration::from_hours(1);

pub struct Seen<'a> {
    pub now: Timestamp,
    pub folder: String,
    pub schedule: Option<Schedule>,
    /// The `verify` annotation.
    pub request: String,
    /// Whether every member is healthy, and nothing is under way.
    pub is_settled: bool,
    pub agents: &'a BTreeMap<String, Result<Report, String>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Why a drill that is due has not begun.
    pub held_by: Option<&'static str>,
    pub wake_at: Option<Timestamp>,
}

impl Seen<'_> {
    /// The leader only if it is alone.
    fn can_spare(&self, report: &Report) -> bool {
        let is_alone = report.view().is_some_and(|view| view.members.len() == 1);
        self.is_settled && report.protocol >= WITH_LOG && report.view().is_some() && (is_alone || !report.leads())
    }
}

pub fn plan(drills: &mut Option<Drills>, seen: &Seen<'_>) -> Plan {
    drills.take_if(|drills| drills.folder != seen.folder);
    let drills =
        drills.get_or_insert_with(|| Drills { folder: seen.folder.clone(), since: seen.now, ..Drills::default() });
    if let Some(running) = drills.running.take() {
        let report = seen.agents.get(&running.machine).and_then(|report| report.as_ref().ok());
        let proof = report.and_then(|report| report.drill.clone()).filter(|drill| drill.id == running.id);
        let deadline = Timestamp::from_microsecond(running.id.cast_signed()).unwrap_or_default() + LONGEST;
        let too_long = || Proof::Failed(format!("the drill on machine {} did not end in two hours", running.machine));
        match proof.map(|drill| drill.proof).or_else(|| (deadline <= seen.now).then(too_long)) {
            Some(proof) => {
                drills.last = Some(Ended { time: seen.now, request: running.request, proof });
                drills.since = seen.now;
            }
            None if report.is_some_and(|report| seen.can_spare(report)) => {
                drills.running = Some(running);
                return Plan { held_by: None, wake_at: Some(deadline) };
            }
            None => {}
        }
    }
    let has_failed = drills.last.as_ref().is_some_and(|last| matches!(last.proof, Proof::Failed(_)));
    let tick = seen.schedule.as_ref().and_then(|schedule| schedule.next_after(drills.since));
    let due = tick.into_iter().chain(has_failed.then(|| drills.since + AFTER_FAILURE)).min();
    let is_asked = !seen.request.is_empty() && drills.last.as_ref().is_none_or(|last| last.request != seen.request);
    if !is_asked && due.is_none_or(|due| due > seen.now) {
        return Plan { held_by: None, wake_at: due };
    }
    let reports = || seen.agents.iter().filter_map(|(name, report)| Some((name, report.as_ref().ok()?)));
    let has_backup =
        |report: &Report| report.backups.latest.is_some() && report.backups.folder.as_ref() == Some(&seen.folder);
    let spare = reports().filter(|(_, report)| seen.can_spare(report)).max_by_key(|(_, report)| report.free_bytes);
    let held_by = match spare {
        _ if !seen.is_settled => "the store to be healthy, with no work under way",
        _ if !reports().any(|(_, report)| has_backup(report)) => "a first backup",
        None => "an agent that is new enough",
        Some((machine, _)) => {
            let (id, request) = (seen.now.as_microsecond().unsigned_abs(), seen.request.clone());
            drills.running = Some(Running { id, machine: machine.clone(), request });
            return Plan::default();
        }
    };
    Plan { held_by: Some(held_by), wake_at: None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        domain::{ClusterId, MemberId},
        protocol::{DrillReport, Member, PROTOCOL, View},
    };

    struct World {
        drills: Option<Drills>,
        leader: u64,
        is_settled: bool,
        request: &'static str,
        proof: Option<Proof>,
    }

    impl World {
        fn new() -> Self {
            Self { drills: None, leader: 2, is_settled: true, request: "", proof: None }
        }

        /// The higher its number, the more room a machine has.
        fn report(&self, number: u64) -> Report {
            let members =
                (0..3).map(|id| Member { id: MemberId(id), peer_url: String::new(), learner: false }).collect();
            let view = View { leader: MemberId(self.leader), members, ..View::of_kine(1) };
            let etcd = json!({"cluster": ClusterId(1), "member": MemberId(number), "version": "v3.6.6", "dbBytes": 1, "dbUsedBytes": 1, "view": view});
            let latest =
                serde_json::from_str::<serde_json::Value>(include_str!("../stored_formats/manifest.json")).unwrap();
            let running = self.drills.as_ref().and_then(|drills| drills.running.as_ref());
            Report {
                protocol: PROTOCOL,
                free_bytes: number,
                etcd: serde_json::from_value(etcd).unwrap(),
                backups: serde_json::from_value(json!({"folder": "s3://b", "latest": latest})).unwrap(),
                drill: running.zip(self.proof.clone()).map(|(running, proof)| DrillReport { id: running.id, proof }),
                ..Report::default()
            }
        }

        /// The machine that drills after a round at that hour.
        fn at(&mut self, hour: i64) -> Option<String> {
            let seen = Seen {
                now: Timestamp::from_second(hour * 3600).unwrap(),
                folder: "s3://b".into(),
                schedule: "@daily".parse().ok(),
                request: self.request.into(),
                is_settled: self.is_settled,
                agents: &(0..3).map(|number| (number.to_string(), Ok(self.report(number)))).collect(),
            };
            plan(&mut self.drills, &seen);
            self.proof = None;
            Some(self.drills.clone()?.running?.machine)
        }
    }

    #[test]
    fn a_drill_comes_each_day_on_a_follower_and_gives_way_to_the_store() {
        let mut world = World::new();
        assert_eq!([world.at(1), world.at(23), world.at(24)], [None, None, Some("1".into())]);
        world.leader = 1;
        assert_eq!(world.at(24), Some("2".into()));
        world.is_settled = false;
        assert_eq!(world.at(24), None);
        world.is_settled = true;
        assert_eq!(world.at(25), Some("2".into()));
        world.proof = Some(Proof::Whole(String::new()));
        assert_eq!([world.at(25), world.at(47), world.at(48)], [None, None, Some("2".into())]);
    }

    #[test]
    fn a_request_runs_once_and_a_drill_that_hangs_fails_and_is_tried_again() {
        let mut world = World { request: "now", ..World::new() };
        assert_eq!([world.at(1), world.at(2), world.at(3)], [Some("1".into()), Some("1".into()), None]);
        let last = world.drills.clone().unwrap().last.unwrap();
        assert!(last.request == "now" && matches!(last.proof, Proof::Failed(_)), "{last:?}");
        assert_eq!([world.at(3), world.at(4)], [None, Some("1".into())]);
    }
}
