//! Reports that the simulation's network does not give.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::{
    domain::MemberId,
    plan::{Endpoint, Machine, Observation, plan, simulation},
    protocol::{Order, Reach, Report},
    state::{MachineState, Membership, Role},
};

const PRESENT: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 1));
const OTHER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

/// A machine's role, whether it reads from ours, and what it finds at `PRESENT` and at `OTHER`.
type Witness = (Role, bool, [Reach; 2]);

const VOTER: Role = Role::Voter(MemberId(2));
const CUT_OFF: [Reach; 2] = [Reach::Silent, Reach::Confirmed];

/// Where a voter that is at `PRESENT` goes.
fn choice(reported: &[IpAddr], on_interfaces: &[IpAddr], witnesses: &[Witness]) -> IpAddr {
    let (intent, now) = (simulation::intent(3), Timestamp::UNIX_EPOCH);
    let record = |role| MachineState {
        role,
        ..MachineState::new(intent.template.clone(), Order::first(intent.process.clone()), now)
    };
    let mut membership = Membership::default();
    membership
        .machines
        .insert("ours".into(), MachineState { addresses: vec![PRESENT], ..record(Role::Voter(MemberId(1))) });
    let mut seen = Observation {
        now,
        machines: [("ours".into(), Machine { addresses: reported.into(), ..Machine::default() })].into(),
        remains: Default::default(),
        agents: [("ours".into(), Ok(Report { addresses: on_interfaces.into(), ..Report::default() }))].into(),
        endpoint: Ok(Endpoint::default()),
        cannot_provision: None,
        cannot_bootstrap: None,
        witness: Default::default(),
    };
    for (number, (role, reads, grades)) in witnesses.iter().enumerate() {
        let reach = [("ours".into(), [PRESENT, OTHER].into_iter().zip(*grades).collect())].into();
        let report = Report { peers: [("ours".into(), *reads)].into(), reach, ..Report::default() };
        membership.machines.insert(number.to_string(), record(*role));
        seen.agents.insert(number.to_string(), Ok(report));
    }
    plan(&intent, &membership, &seen).membership.machines["ours"].addresses[0]
}

#[test]
fn a_voter_moves_only_if_no_other_voter_reads_from_it() {
    let (both, reader) = ([PRESENT, OTHER], (VOTER, true, [Reach::Confirmed; 2]));
    assert_eq!(choice(&both, &both, &[(VOTER, false, CUT_OFF), (VOTER, false, CUT_OFF)]), OTHER);
    assert_eq!(choice(&both, &both, &[(VOTER, false, CUT_OFF), reader]), PRESENT);
    assert_eq!(choice(&both, &both, &[(Role::Spare, false, CUT_OFF)]), PRESENT);
    assert_eq!(choice(&both, &[OTHER], &[(Role::Spare, false, CUT_OFF)]), OTHER);
}

#[test]
fn a_member_whose_etcd_is_down_does_not_take_the_address_of_another_hosts_etcd() {
    let witnesses = [(VOTER, false, [Reach::Refuses, Reach::Accepts])];
    assert_eq!(choice(&[OTHER], &[PRESENT], &witnesses), PRESENT);
}

#[test]
fn an_address_is_given_up_once_neither_the_provider_nor_the_agent_has_it() {
    assert_eq!(choice(&[OTHER], &[PRESENT, OTHER], &[]), PRESENT);
    assert_eq!(choice(&[], &[OTHER], &[]), PRESENT);
    assert_eq!(choice(&[OTHER], &[OTHER], &[]), OTHER);
    assert_eq!(choice(&[OTHER], &[], &[]), OTHER);
}
