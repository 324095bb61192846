//! The commands of the tutorial, in its order. `make test` runs its first step, the demo.

use crate::harness::{prelude::*, runbook};

pub fn run() -> Result<()> {
    // The tutorial applies this manifest itself. A failure must not leave it behind.
    let store = Manifest::control_plane("first")?.expect();
    at_exit(|| lab::host(&["kubectl", "delete", "--ignore-not-found", "secret/first-backup"]).map(drop));

    prints("first-cluster", "Available")?;
    prints("first-object", "configmap/precious created")?;
    let before = store.machines()?;
    prints("kill-member", "MemberUnhealthy")?;
    prints("replaced", "True")?;
    let members = store.status()?["members"].items().iter().map(|member| member["machine"].clone()).collect::<Vec<_>>();
    let kept = before.iter().filter(|machine| members.contains(&json!(machine))).count();
    ensure!((members.len(), kept) == (3, 2), "of {before:?}, one was to be replaced: {members:?}");

    prints("first-backup", "/first/")?;
    prints("first-restore", "deleted")?;
    prints("restored", r#"{"answer":"42"}"#)?;
    prints("first-deletion", "deleted")?;
    store.vanishes()
}

fn prints(block: &str, words: &str) -> Result<()> {
    let output = runbook::in_checkout(block)?;
    println!("{output}");
    ensure!(output.contains(words), "the block {block} does not print {words:?}");
    Ok(())
}
