//! Which roster is in force.

use std::fs;

use super::{address, paths, roster, until};
use crate::agent::proxy::{commands::member_address, pool::Pool, store::Store};

#[test]
fn only_a_higher_number_is_taken_and_it_outlasts_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(paths(&folder), roster(5, &[2]));
    for (number, held) in [(4, roster(5, &[2])), (5, roster(5, &[2])), (6, roster(6, &[3]))] {
        store.take(roster(number, &[3])).unwrap();
        assert_eq!(store.in_force(), held);
    }
    for (installed, held) in [(5, roster(6, &[3])), (6, roster(6, &[3])), (7, roster(7, &[2]))] {
        assert_eq!(Store::open(paths(&folder), roster(installed, &[2])).in_force(), held);
    }
}

#[test]
fn a_roster_that_cannot_be_stored_is_not_in_force() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("state"), "not a folder").unwrap();
    let mut store = Store::open(paths(&folder), roster(1, &[2]));
    assert!(store.take(roster(2, &[3])).is_err());
    assert_eq!(store.in_force(), roster(1, &[2]));
}

#[test]
fn damaged_files_leave_the_installers_roster() {
    let folder = tempfile::tempdir().unwrap();
    let paths = paths(&folder);
    fs::create_dir(folder.path().join("state")).unwrap();
    for damage in [&b""[..], b"{\"number\":9,\"mem", b"{}", b"\xff\0"] {
        fs::write(&paths.roster, damage).unwrap();
        fs::write(&paths.by_hand, damage).unwrap();
        assert_eq!(Store::open(paths.clone(), roster(0, &[2])).in_force(), roster(0, &[2]));
    }
}

#[tokio::test]
async fn members_set_by_hand_hold_until_the_managers_next_roster() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(paths(&folder), roster(1, &[2]));
    open().take(roster(5, &[3])).unwrap();
    let pool = Pool::new(open().in_force());
    let (offers, keeping) = open().keep(pool.clone());
    tokio::spawn(keeping);

    open().set_by_hand(&[address(4), address(4)]).unwrap();
    let mut by_hand = roster(5, &[]);
    by_hand.members.insert("127.0.0.4".into(), vec![address(4)]);
    until(&pool, |report| report.roster == by_hand).await;
    let mut restarted = open();
    restarted.take(roster(5, &[3])).unwrap();
    assert_eq!(restarted.in_force(), by_hand);

    offers.send(roster(6, &[5])).await.unwrap();
    until(&pool, |report| report.roster == roster(6, &[5])).await;
    assert_eq!(open().in_force(), roster(6, &[5]));
}

#[test]
fn only_a_machines_ip_address_is_a_member() {
    for good in ["192.0.2.1", "2001:db8::1"] {
        assert_eq!(member_address(good).unwrap().to_string(), good);
    }
    for bad in ["", "etcd-1", "192.0.2.1:2379", "192.0.2.256", "0.0.0.0", "::ffff:127.0.0.1", "224.0.0.1"] {
        assert!(member_address(bad).is_err(), "{bad}");
    }
}
