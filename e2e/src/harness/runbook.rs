//! Runs the commands of the manual, so that its pages cannot go stale.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Store, at_exit, lab, say};

const PAGES: &str = concat!(
    include_str!("../../../docs/getting-started.md"),
    include_str!("../../../docs/operations/backups.md"),
    include_str!("../../../docs/operations/disaster-recovery.md"),
    include_str!("../../../docs/operations/leaving.md")
);
const SHELL: [&str; 4] = ["bash", "-euo", "pipefail", "-c"];

fn block(name: &str) -> Result<&'static str> {
    let found = PAGES.split_once(&format!("<!-- block: {name} -->\n```sh\n"));
    let found = found.and_then(|(_, rest)| rest.split_once("```"));
    let (script, _) = found.with_context(|| format!("the runbook has no block {name}"))?;
    say(format!("runbook: {name}"));
    Ok(script)
}

/// Runs a block as the store's operator, and returns what it printed.
pub fn run(store: Store, name: &str, variables: &[(&str, &str)]) -> Result<String> {
    run_in(tempfile::tempdir()?.path(), store, name, variables)
}

pub(super) fn run_in(folder: &Path, store: Store, name: &str, variables: &[(&str, &str)]) -> Result<String> {
    let mut settings = vec![format!("--chdir={}", folder.display()), format!("STORE={}", store.name)];
    settings.extend(variables.iter().map(|(name, value)| format!("{name}={value}")));
    let mut words = vec!["env"];
    words.extend(settings.iter().map(String::as_str));
    words.extend(SHELL);
    words.push(block(name)?);
    lab::host(&words)
}

/// Runs a block in the repository's root, and returns all that a reader would see.
pub fn in_checkout(name: &str) -> Result<String> {
    lab::host(&[SHELL.as_slice(), &[&format!("exec 2>&1\n{}", block(name)?)]].concat())
}

/// Runs a block as root on a machine.
pub fn on(machine: &str, name: &str) -> Result<String> {
    lab::command(&[&["exec", machine], SHELL.as_slice(), &[block(name)?]].concat())
}

/// For an object that a block makes, which the harness would not know of.
pub(super) fn delete_at_exit(kind: &str, name: &str) {
    let object = format!("{kind}/{name}");
    at_exit(move || lab::host(&["kubectl", "delete", "--ignore-not-found", "--wait=false", &object]).map(drop));
}
