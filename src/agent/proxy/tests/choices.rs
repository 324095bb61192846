//! The pool's decisions, on a clock that stands still.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{PATIENCE, address, roster};
use crate::agent::proxy::{
    flow::Flow,
    pool::{CUT_GRACE, DRAIN_TIMEOUT, Fate, Lease, Pool},
    relay::{QUIET, end},
};

const NEAR: Duration = Duration::from_micros(200);
const FAR: Duration = Duration::from_millis(2);

fn ready(members: &[(u8, Duration)]) -> Pool {
    let pool = Pool::new(roster(1, &members.iter().map(|(member, _)| *member).collect::<Vec<_>>()));
    members.iter().for_each(|(member, time)| pool.passed(address(*member), *time));
    pool
}

/// A pool of members 2 and 3, and a connection to 2.
fn connected() -> (Pool, Lease) {
    let pool = ready(&[(2, NEAR), (3, FAR)]);
    let lease = pool.lease(&[]).unwrap();
    assert_eq!(lease.address, address(2));
    (pool, lease)
}

async fn lifetime(lease: &mut Lease, flow: &Flow) -> Option<Duration> {
    let began = Instant::now();
    timeout(PATIENCE, end(&mut lease.fate, std::slice::from_ref(flow))).await.ok().map(|_| began.elapsed())
}

#[test]
fn near_members_share_the_connections_and_a_far_one_stands_by() {
    let pool = ready(&[(2, FAR), (3, NEAR), (4, NEAR * 2)]);
    let mut leases: Vec<_> = (0..4).map(|_| pool.lease(&[]).unwrap()).collect();
    assert_eq!(leases.iter().map(|lease| lease.address).collect::<Vec<_>>(), [3, 4, 3, 4].map(address));
    leases.pop();
    assert_eq!(pool.lease(&[]).unwrap().address, address(4));

    pool.failed(address(3));
    assert_eq!(pool.lease(&[address(4)]).unwrap().address, address(2));
    assert!(pool.lease(&[address(2), address(4)]).is_none());
}

#[test]
fn one_slow_connect_does_not_make_a_member_far_but_many_do() {
    let pool = ready(&[(2, NEAR), (3, FAR)]);
    pool.passed(address(2), FAR * 100);
    assert_eq!(pool.lease(&[]).unwrap().address, address(2));
    (0..40).for_each(|_| pool.passed(address(2), FAR * 100));
    assert_eq!(pool.lease(&[]).unwrap().address, address(3));
}

#[test]
fn a_member_is_reached_at_the_best_address_that_answers() {
    let mut roster = roster(1, &[]);
    roster.members.insert("m".into(), vec![address(9), address(2)]);
    let pool = Pool::new(roster);
    assert!(pool.lease(&[]).is_none());
    pool.passed(address(2), NEAR);
    assert_eq!(pool.lease(&[]).unwrap().address, address(2));
    pool.passed(address(9), FAR);
    assert_eq!(pool.lease(&[]).unwrap().address, address(9));
}

#[tokio::test(start_paused = true)]
async fn a_failed_member_is_cut_only_after_another_has_passed() {
    let (pool, mut lease) = connected();
    // Member 3 still counts as ready here, but its probe may be hanging too.
    pool.failed(address(2));
    assert_eq!(lifetime(&mut lease, &Flow::default()).await, None);
    pool.passed(address(3), FAR);
    assert_eq!(lifetime(&mut lease, &Flow::default()).await, Some(CUT_GRACE));
}

#[tokio::test(start_paused = true)]
async fn an_election_cuts_nothing() {
    let (pool, mut lease) = connected();
    let election = async {
        pool.failed(address(2));
        pool.failed(address(3));
        sleep(Duration::from_secs(2)).await;
        pool.passed(address(3), FAR);
        sleep(CUT_GRACE / 2).await;
        pool.passed(address(2), NEAR);
    };
    let flow = Flow::default();
    assert_eq!(tokio::join!(lifetime(&mut lease, &flow), election).0, None);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_leaves_is_drained_at_a_quiet_moment() {
    let (pool, mut lease) = connected();
    pool.follow(roster(2, &[3]));
    assert_eq!(pool.lease(&[]).unwrap().address, address(3));
    assert_eq!(lifetime(&mut lease, &Flow::default()).await, Some(QUIET));

    let mut changes = pool.subscribe();
    assert!(changes.borrow_and_update().report().draining);
    drop(lease);
    assert!(changes.has_changed().unwrap());
    assert!(!changes.borrow().report().draining);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_never_quiet_is_drained_at_the_deadline() {
    for stalled in [false, true] {
        let (pool, mut lease) = connected();
        pool.follow(roster(2, &[3]));
        let flow = Flow::default();
        flow.stalled.store(stalled, Relaxed);
        let traffic = async {
            for _ in 0..100 {
                flow.moves.fetch_add(usize::from(!stalled), Relaxed);
                sleep(QUIET / 2).await;
            }
        };
        assert_eq!(tokio::join!(lifetime(&mut lease, &flow), traffic).0, Some(DRAIN_TIMEOUT));
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_roster_cuts_at_once_even_what_is_draining() {
    let (pool, draining) = connected();
    pool.follow(roster(2, &[3]));
    let serving = pool.lease(&[]).unwrap();
    pool.follow(roster(3, &[]));
    // A restored member may be back at its address before the connection's task has run.
    pool.follow(roster(4, &[3]));
    assert!(pool.lease(&[]).is_none());
    pool.passed(address(3), FAR);
    for lease in [draining, serving] {
        assert_eq!(*lease.fate.borrow(), Fate::CutAt(Instant::now()));
    }
}

#[test]
fn a_new_name_for_an_address_disturbs_no_connection() {
    let (pool, lease) = connected();
    let mut renamed = roster(2, &[3]);
    renamed.members.insert("other".into(), vec![address(2)]);
    pool.follow(renamed);
    assert_eq!(*lease.fate.borrow(), Fate::Serve);
    assert!(pool.subscribe().borrow().report().ready.contains("other"));
}

#[tokio::test(start_paused = true)]
async fn a_lingering_member_keeps_its_connections_and_gets_no_new_one_but_is_cut_if_it_fails() {
    let (pool, mut lease) = connected();
    pool.let_linger(vec![address(2)]);
    pool.follow(roster(2, &[3]));
    assert!(!pool.subscribe().borrow().report().draining);
    assert_eq!(pool.lease(&[]).unwrap().address, address(3));
    assert_eq!(lifetime(&mut lease, &Flow::default()).await, None);
    pool.failed(address(2));
    pool.passed(address(3), FAR);
    assert_eq!(lifetime(&mut lease, &Flow::default()).await, Some(CUT_GRACE));
}

#[tokio::test(start_paused = true)]
async fn lingering_ends_with_the_next_roster_and_a_restore_allows_none() {
    for (lingering, members, left) in [(vec![], &[3][..], QUIET), (vec![address(2)], &[], Duration::ZERO)] {
        let (pool, mut lease) = connected();
        pool.let_linger(vec![address(2)]);
        pool.follow(roster(2, &[3]));
        pool.let_linger(lingering);
        pool.follow(roster(3, members));
        assert_eq!(lifetime(&mut lease, &Flow::default()).await, Some(left));
    }
}
