//! A new release of the provider changes agents and proxies, and nothing else. A bad one stops.
//!
//! The second build is the first with bytes appended, which the loader ignores. Both releases have
//! the same manager, so they differ only in the agent that they carry. Only a pinned one is on the mirror.

use capi_etcd::domain::sha256_hex;
use jiff::Timestamp;

use super::{ARCH, Release, Runner, UP_TO_DATE, all_run, etcd_processes, process, start_manager_with};
use crate::harness::{Proxy, prelude::*};

const NEXT_VERSION: &str = "v0.1.999";
const PINNED_VERSION: &str = "v0.0.1";
/// Both get past the check before the trial.
const CRASHES: &[u8] = b"#!/bin/sh\n[ \"$1\" = --version ] || exit 3\n";
const HANGS: &[u8] = b"#!/bin/sh\n[ \"$1\" = --version ] || exec sleep 3600\n";

pub fn run() -> Result<()> {
    let release = Release::installed()?;
    let first = release.agent.clone();
    let second = [&first[..], b"second build"].concat();
    release.put_on_mirror(PINNED_VERSION, &first)?;
    let pin = json!({"version": PINNED_VERSION, "sha256": {ARCH: sha256_hex(&first)}});
    let pinned = Manifest::standalone("pinned")?.etcd(json!({"replicas": 1, "agent": pin})).apply()?;
    let store = Manifest::flavor("upgraded", "proxy")?.create()?;
    store.control_plane_comes_up()?;
    pinned.converges()?;
    store.comes_to_say(UP_TO_DATE, &["=True UpToDate"])?;
    pinned.comes_to_say(UP_TO_DATE, &["=True Pinned"])?;

    let (machines, pinned_machines) = (store.machines()?, pinned.machines()?);
    let agents = |machines: &[String]| machines.iter().map(|name| (name.clone(), lab::AGENT_UNIT)).collect::<Vec<_>>();
    let proxy = (store.control_plane_machines()?.pop().context("there is no control-plane Machine")?, Proxy::UNIT);
    let (runners, pinned_runners) = ([agents(&machines), vec![proxy.clone()]].concat(), agents(&pinned_machines));
    let members = [&machines[..], &pinned_machines].concat();
    let (etcds, proxy_process) = (etcd_processes(&members)?, process(&proxy.0, proxy.1)?);
    let (history, loads) = (store.history()?, [Load::planned(store)?, Load::tolerant(pinned)?]);

    release.switch_to(NEXT_VERSION, &release.repository(&release.version))?;
    start_manager_with(&second)?;
    store.comes_to_say(UP_TO_DATE, &["=False Updating", "is trying"])?;
    say("the manager dies in the middle of a trial");
    start_manager_with(&second)?;
    within(240, "every agent and the proxy keep the second build", || store.says(UP_TO_DATE, &["=True UpToDate"]))?;
    all_run(&runners, &second)?;
    all_run(&pinned_runners, &first)?;
    took_turns(&runners, &second)?;
    ensure!(process(&proxy.0, proxy.1)? == proxy_process, "the proxy was restarted, so its port was closed");
    let for_root = lab::on(&proxy.0, "sha256sum </opt/capi-etcd/bin/capi-etcd-agent")?;
    ensure!(for_root.starts_with(&sha256_hex(&first)), "the proxy has changed the program that root runs");
    Proxy { machine: &proxy.0 }.leads_to(&machines)?;

    start_manager_with(CRASHES)?;
    store.comes_to_say(UP_TO_DATE, &["=False UpdateFailed", &machines[0], "ended on trial (exited, 3)"])?;
    pinned.change(json!({"agent": null}))?;
    pinned.comes_to_say(UP_TO_DATE, &["=False RolloutHalted", "default/upgraded"])?;
    let fallen = process(&machines[0], lab::AGENT_UNIT)?;
    start_manager_with(CRASHES)?;
    stays(8, "a new manager tries that build nowhere", || {
        store.says(UP_TO_DATE, &["=False UpdateFailed"])?;
        pinned.says(UP_TO_DATE, &["=False RolloutHalted"]).map(drop)
    })?;
    ensure!(process(&machines[0], lab::AGENT_UNIT)? == fallen, "the agent on {} was restarted again", machines[0]);
    all_run(&pinned_runners, &first)?;

    // A pin goes on working while the fleet is halted, and is applied in place.
    release.put_on_mirror(PINNED_VERSION, &second)?;
    pinned.change(json!({"agent": {"version": PINNED_VERSION, "sha256": {ARCH: sha256_hex(&second)}}}))?;
    pinned.comes_to_say(UP_TO_DATE, &["=True Pinned"])?;
    all_run(&pinned_runners, &second)?;

    start_manager_with(HANGS)?;
    store.comes_to_say(UP_TO_DATE, &["=False UpdateFailed", &machines[0], "it hung"])?;
    all_run(&runners, &second)?;

    let now = etcd_processes(&members)?;
    ensure!(now == etcds, "etcd's processes were {etcds:?}, and are {now:?}");
    store.keeps(&machines)?;
    pinned.keeps(&pinned_machines)?;
    for version in history.versions()? {
        let health = version.condition(condition::MEMBERS_HEALTHY);
        ensure!(health["status"] == "True", "a member was taken for unhealthy: {health}");
    }
    loads.into_iter().try_for_each(Load::finish)
}

/// Goes by the machines' own logs, in which every line must say whose it is.
fn took_turns(runners: &[Runner], build: &[u8]) -> Result<()> {
    let (build, mut turns) = (sha256_hex(build), Vec::new());
    for (machine, unit) in runners {
        let name = unit.trim_end_matches(".service");
        let journal = lab::on(machine, &format!("journalctl -t {name} -o json --all --no-pager"))?;
        let mut lines = Vec::new();
        for entry in journal.lines() {
            let entry: Value = serde_json::from_str(entry)?;
            // What runs before the program shares its name in the journal, but not its process.
            let Ok(line) = serde_json::from_str::<Value>(entry["MESSAGE"].text()) else {
                ensure!(entry["_COMM"] != "capi-etcd-agent", "{unit} on {machine} logs {}", entry["MESSAGE"]);
                continue;
            };
            let has_member = *unit != lab::AGENT_UNIT || line["member"] == **machine;
            ensure!(line["cluster"] == "upgraded" && has_member, "this line on {machine} has no owner: {line}");
            lines.push((Timestamp::from_microsecond(entry["__REALTIME_TIMESTAMP"].text().parse()?)?, line));
        }
        let when = |words: &str| {
            let found = lines.iter().find(|(_, line)| line["build"] == build && line["message"].text().contains(words));
            found.map(|(time, _)| *time).with_context(|| format!("{machine} has not logged {words:?}: {lines:?}"))
        };
        turns.push((when("making way")?, when("keeping")?, machine));
    }
    turns.sort();
    ensure!(turns.windows(2).all(|pair| pair[0].1 < pair[1].0), "trials have overlapped: {turns:?}");
    say("one trial has ended before the next began");
    Ok(())
}
