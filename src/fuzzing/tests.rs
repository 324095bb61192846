//! The fuzzer's seeds, and seeded mutations of them.

use std::{fs, panic::catch_unwind, path::Path};

use fastrand::Rng;

const ROUNDS: u64 = 3000;
const FRAGMENTS: [&[u8]; 10] =
    [b"", b"0", b"-1", b"18446744073709551616", b"null", b"\\u0000", b"\0", b"/", b"\xff", b"\"\""];

fn mutated(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut input = seed.to_vec();
    for _ in 0..random.usize(1..=3) {
        let start = random.usize(..=input.len());
        let end = input.len().min(start + random.usize(..=2));
        let fragment = match random.u8(..3) {
            0 => FRAGMENTS[random.usize(..FRAGMENTS.len())].to_vec(),
            1 => vec![random.u8(b'0'..=b'9'); end - start],
            _ => seed[random.usize(..seed.len())..].iter().take(random.usize(1..8)).copied().collect(),
        };
        input.splice(start..end, fragment);
    }
    input
}

fn assert_holds(target: &str, check: fn(&[u8]) -> bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let seeds: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    files.iter().zip(&seeds).for_each(|(file, seed)| assert!(check(seed), "{} is refused", file.display()));
    let accepted = (0..ROUNDS).filter(|round| {
        let mut random = Rng::with_seed(*round);
        let input = mutated(&seeds[random.usize(..seeds.len())], &mut random);
        catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("round {round}: {}", input.escape_ascii()))
    });
    let accepted = accepted.count() as u64;
    assert!((ROUNDS / 100..ROUNDS).contains(&accepted), "{accepted} were accepted; both outcomes must be tried");
}

#[test]
fn any_message_is_refused_or_survives_storing() {
    assert_holds("message", super::message);
}

#[test]
fn any_call_stays_within_its_limit() {
    assert_holds("call", super::call);
}

#[test]
fn any_manifest_is_refused_or_survives_storing() {
    assert_holds("manifest", super::manifest);
}

#[test]
fn any_segment_is_refused_or_has_each_of_its_revisions_in_order() {
    assert_holds("segment", super::segment);
}

#[test]
fn any_point_is_refused_or_keeps_its_meaning() {
    assert_holds("until", super::until);
}

#[test]
fn any_version_is_refused_or_safe_to_print() {
    assert_holds("version", super::version);
}

#[test]
fn any_schedule_is_refused_or_moves_forward() {
    assert_holds("schedule", super::schedule);
}

#[test]
fn any_range_stays_within_its_tenant_and_its_store() {
    assert_holds("key_range", super::key_range);
}
