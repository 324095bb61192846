//! Where clients are sent, if there is no balancer: by DNS names, or by their proxies.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::protocol::Roster;

/// Spreads `names` evenly over `serving`, and moves as few as it can. With nobody serving, they
/// stay where they are.
pub fn point(pointers: &mut BTreeMap<String, String>, names: &[String], serving: &[&String]) {
    // Names on members that have stopped serving come first, so that no other is moved for them.
    let mut names: Vec<_> = names.iter().collect();
    names.sort_by_key(|name| pointers.get(*name).is_some_and(|machine| serving.contains(&machine)));
    for name in names {
        let others = |machine: &String| pointers.iter().filter(|(other, to)| *other != name && *to == machine).count();
        let best = serving.iter().min_by_key(|machine| (others(machine), pointers.get(name) != Some(machine)));
        if let Some(machine) = best {
            pointers.insert(name.clone(), (*machine).clone());
        }
    }
}

/// `held` are the rosters that proxies have.
pub fn choose_roster(roster: &mut Roster, wanted: Roster, held: &[&Roster], has_quorum: bool, now: Timestamp) {
    // Only a store that is seen to serve shows that we know better than a proxy that is ahead.
    if has_quorum || held.iter().all(|other| other.number < roster.number || *other == roster) {
        *roster = numbered(wanted, roster, held.iter().copied(), now);
    }
}

/// Numbers follow the clock, so that a state restored from an old copy still gets past any roster
/// that a proxy holds. So does one that was changed by hand.
fn numbered<'a>(wanted: Roster, last: &Roster, mut held: impl Iterator<Item = &'a Roster>, now: Timestamp) -> Roster {
    let same = Roster { number: last.number, ..wanted };
    let next = now.as_millisecond().unsigned_abs().max(last.number + 1);
    let contested = held.any(|other| other != last && (last.number..next).contains(&other.number));
    if same == *last && !contested { same } else { Roster { number: next, ..same } }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a machine. `before` and the result list those of the three names.
    fn after(before: &str, serving: &str) -> String {
        let names = ["a", "b", "c"].map(String::from);
        let mut pointers = names.iter().cloned().zip(before.chars().map(String::from)).collect();
        let serving: Vec<_> = serving.chars().map(String::from).collect();
        point(&mut pointers, &names, &serving.iter().collect::<Vec<_>>());
        pointers.into_values().collect()
    }

    #[test]
    fn names_are_spread_over_any_number_of_members() {
        assert_eq!(after("", "x"), "xxx");
        assert_eq!(after("", "xyz"), "xyz");
        assert_eq!(after("", "tuvwxyz"), "tuv");
        assert_eq!(after("xxx", "xyz"), "yzx");
    }

    #[test]
    fn only_the_name_of_a_member_that_leaves_moves() {
        assert_eq!(after("xyz", "xz"), "xxz");
        assert_eq!(after("xyz", "vwxz"), "xvz");
        assert_eq!(after("xyz", "vwxyz"), "xyz");
        assert_eq!(after("xxz", "xz"), "xxz");
    }

    #[test]
    fn with_nobody_serving_no_name_is_touched() {
        assert_eq!(after("xyz", ""), "xyz");
        assert_eq!(after("", ""), "");
    }

    fn roster(number: u64, member: &str) -> Roster {
        Roster { number, members: [(member.into(), Vec::new())].into(), ..Roster::default() }
    }

    fn number(wanted: &str, held: Roster, now: i64) -> u64 {
        let now = Timestamp::from_millisecond(now).unwrap();
        numbered(roster(0, wanted), &roster(100, "a"), [&held].into_iter(), now).number
    }

    #[test]
    fn a_roster_keeps_its_number_until_it_changes() {
        assert_eq!(number("a", roster(100, "a"), 500), 100);
        assert_eq!(number("a", roster(99, "old"), 500), 100);
        assert_eq!(number("b", roster(100, "a"), 500), 500);
        assert_eq!(number("b", roster(100, "a"), 50), 101);
    }

    #[test]
    fn a_roster_overtakes_one_set_by_hand_or_by_a_later_state_but_not_one_from_the_future() {
        assert_eq!(number("a", roster(100, "by hand"), 500), 500);
        assert_eq!(number("a", roster(300, "later"), 500), 500);
        assert_eq!(number("a", roster(u64::MAX, "future"), 500), 100);
    }
}
