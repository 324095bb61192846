use super::*;

fn build(sum: &str) -> Build {
    Build { url_prefix: format!("http://mirror/{sum}-"), sha256: [("amd64".into(), sum.into())].into() }
}

fn runs(machine: &str, sum: &str, change: impl FnOnce(&mut BuildReport)) -> Runner {
    let mut report = BuildReport { sha256: sum.into(), arch: "amd64".into(), ..BuildReport::default() };
    change(&mut report);
    Runner { machine: machine.into(), works: true, is_essential: true, build: Some(report) }
}

fn old(machine: &str) -> Runner {
    runs(machine, "old", |_| {})
}

fn away(machine: &str) -> Runner {
    Runner { works: false, build: None, ..old(machine) }
}

fn to_new(progress: &mut Progress, all: &[Runner]) -> Choice {
    choose(progress, (&build("new"), false), "", all, None)
}

fn next(machine: &str, step: UpdateStep) -> Choice {
    Choice::Next { machine: machine.into(), step }
}

fn trying(machine: &str, step: Option<UpdateStep>) -> Choice {
    Choice::Trying { machine: machine.into(), step }
}

#[test]
fn one_machine_fetches_tries_and_keeps_a_build_before_the_next_begins() {
    let progress = &mut Progress::default();
    let mut with = |a| to_new(progress, &[a, old("b")]);
    assert_eq!(with(old("a")), next("a", UpdateStep::Fetch));
    assert_eq!(with(runs("a", "old", |b| b.fetched = Some("new".into()))), next("a", UpdateStep::Try));
    assert_eq!(with(runs("a", "new", |b| b.on_trial = true)), trying("a", None));
    assert_eq!(with(away("a")), trying("a", None));
    let lasted = runs("a", "new", |b| (b.on_trial, b.has_lasted) = (true, true));
    assert_eq!(with(Runner { works: false, ..lasted.clone() }), trying("a", None));
    assert_eq!(with(lasted), trying("a", Some(UpdateStep::Keep)));
    assert_eq!(with(runs("a", "new", |_| {})), next("b", UpdateStep::Fetch));
    assert_eq!(*progress, Progress::default());

    let done = to_new(progress, &[runs("a", "new", |_| {})]);
    assert_eq!(done, Choice::Done { is_running: true, left: BTreeMap::new() });
    assert_eq!(progress.proven, Some(build("new")));
}

#[test]
fn a_build_that_is_not_wanted_is_not_kept() {
    let other = runs("a", "other", |b| (b.on_trial, b.has_lasted) = (true, true));
    assert_eq!(to_new(&mut Progress::default(), &[other]), trying("a", None));
}

#[test]
fn nothing_starts_on_a_store_that_is_not_at_rest_but_a_missing_worker_holds_nothing_up() {
    let progress = &mut Progress::default();
    assert_eq!(choose(progress, (&build("new"), false), "", &[old("a")], Some("busy")), Choice::Waiting("busy".into()));
    assert!(matches!(to_new(progress, &[old("a"), away("b")]), Choice::Waiting(cause) if cause.contains("machine b")));
    let worker = Runner { is_essential: false, ..away("w") };
    assert_eq!(to_new(progress, &[old("a"), worker]), next("a", UpdateStep::Fetch));
}

#[test]
fn a_worker_that_does_not_serve_goes_last_and_gets_no_trial() {
    let (blind, progress) = (Runner { works: false, is_essential: false, ..old("v") }, &mut Progress::default());
    assert_eq!(to_new(progress, &[blind.clone(), old("w")]), next("w", UpdateStep::Fetch));
    assert!(matches!(to_new(progress, &[blind]), Choice::Waiting(cause) if cause.contains("machine v")));
}

#[test]
fn a_failure_outlasts_its_machine_and_a_pin_but_not_a_retry() {
    let failed = FailedBuild { sha256: "new".into(), cause: "it hung".into(), retry: String::new() };
    let (fallen, progress) = (runs("a", "old", |b| b.failed = Some(failed)), &mut Progress::default());
    assert_eq!(to_new(progress, std::slice::from_ref(&fallen)), Choice::Failed);
    assert!(matches!(choose(progress, (&build("old"), false), "", &[old("b")], None), Choice::Done { .. }));
    assert_eq!(to_new(progress, &[old("b")]), Choice::Failed);
    assert_eq!(choose(progress, (&build("new"), false), "again", &[fallen], None), next("a", UpdateStep::Fetch));
    assert_eq!(progress.failed, None);
}

#[test]
fn those_that_cannot_update_are_passed_over_and_named() {
    let fixed = runs("a", "old", |b| b.fixed = Some("it is in the image".into()));
    let foreign = runs("b", "old", |b| b.arch = "arm64".into());
    let mut all = vec![fixed, foreign, old("c")];
    assert_eq!(to_new(&mut Progress::default(), &all), next("c", UpdateStep::Fetch));
    all.pop();
    let Choice::Done { is_running: false, left } = to_new(&mut Progress::default(), &all) else { panic!() };
    let causes = [("it is in the image", "a"), ("there is no checksum for arm64", "b")];
    assert_eq!(left, causes.map(|(cause, machine)| (cause.to_owned(), vec![machine.to_owned()])).into());
}

#[test]
fn a_build_that_was_kept_can_be_taken_back_from_a_store_that_it_has_brought_down() {
    let down = |runner| Runner { works: false, ..runner };
    let mut upgraded = Progress { proven: Some(build("old")), ..Progress::default() };
    to_new(&mut upgraded, &[runs("a", "new", |_| {})]);
    for (mut progress, is_pinned) in [(upgraded, false), (Progress::default(), true)] {
        let mut back =
            |a| choose(&mut progress, (&build("old"), is_pinned), "", &[down(a), away("b")], Some("NoQuorum"));
        assert_eq!(back(runs("a", "new", |_| {})), next("a", UpdateStep::Fetch));
        assert_eq!(back(runs("a", "new", |b| b.fetched = Some("old".into()))), next("a", UpdateStep::Try));
        assert_eq!(
            back(runs("a", "old", |b| (b.on_trial, b.has_lasted) = (true, true))),
            trying("a", Some(UpdateStep::Keep))
        );
    }
}

#[test]
fn a_pinned_build_that_brings_its_member_down_is_not_kept() {
    let progress = &mut Progress::default();
    let mut pinned = |a, unrest| choose(progress, (&build("new"), true), "", &[a, old("b")], unrest);
    assert_eq!(pinned(runs("a", "old", |b| b.fetched = Some("new".into())), None), next("a", UpdateStep::Try));
    let harmed = Runner { works: false, ..runs("a", "new", |b| (b.on_trial, b.has_lasted) = (true, true)) };
    assert_eq!(pinned(harmed, Some("MemberUnhealthy")), trying("a", None));
}
