use super::{
    fleet::{Fleet, Standing},
    *,
};
use crate::controller::runtime::Key;

fn build(sum: &str) -> Build {
    Build { url_prefix: format!("http://mirror/{sum}-"), sha256: [("amd64".into(), sum.into())].into() }
}

#[test]
fn one_store_goes_first_then_three_at_a_time_until_one_fails() {
    let (mut fleet, new) = (Fleet::default(), build("new"));
    let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(|name| Key::new(name).within("ns"));
    assert_eq!([fleet.admit(&a, &new), fleet.admit(&a, &new)], [Ok(()), Ok(())]);
    assert_eq!(fleet.admit(&b, &new), Err(Refusal::Queued));
    fleet.note(&b, Standing { phase: Phase::Queued, failed: None });
    assert_eq!(fleet.note(&a, Standing { phase: Phase::Runs("new".into()), failed: None }), std::slice::from_ref(&b));
    assert_eq!([&b, &c, &d, &e].map(|key| fleet.admit(key, &new).is_ok()), [true, true, true, false]);

    fleet.note(&b, Standing { phase: Phase::Idle, failed: Some("new".into()) });
    fleet.recall(b.clone(), Standing::default());
    for key in [&c, &e] {
        assert_eq!(fleet.admit(key, &new), Err(Refusal::Halted("ns/b".into())));
    }
    assert_eq!(fleet.admit(&c, &build("newer")), Ok(()));
    assert_eq!((fleet.admit(&b, &new), fleet.casualty(&new)), (Ok(()), None));
}

#[test]
fn a_pin_is_downloaded_from_beside_the_managers_release() {
    let ours = AgentSource {
        url_prefix: "http://m/agent/v0.2.0/agent-".into(),
        sha256: [("amd64", "b".into())].into(),
        ..Default::default()
    };
    let pin = serde_json::from_str(r#"{"version":"v0.1.0","sha256":{"arm64":"A"}}"#).unwrap();
    let pinned =
        Build { url_prefix: "http://m/agent/v0.1.0/agent-".into(), sha256: [("arm64".into(), "a".into())].into() };
    assert_eq!(wanted(&ours, Some(&pin)), pinned);
}

#[test]
fn machines_that_cannot_update_are_named_with_the_cause() {
    let left = [("in the image".into(), vec!["a".into(), "b".into()]), ("noexec".into(), vec!["c".into()])].into();
    assert!(by_hand(&left).contains("a, b (in the image); c (noexec)"));
}
