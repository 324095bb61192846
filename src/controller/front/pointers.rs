//! Which member each name points at, where there is no balancer.

use std::collections::BTreeMap;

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
}
