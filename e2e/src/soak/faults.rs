//! Carrying out a burst of faults.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use anyhow::anyhow;

use super::schedule::{Burst, Fault, Strike};
use crate::harness::prelude::*;

pub const DISK_MIB: u32 = 2048;
const FILLER: &str = "/var/lib/etcd/filler";

/// Returns once every fault has ended, with those that struck.
pub fn inflict(store: Store, burst: &Burst) -> Result<Vec<Fault>> {
    let members = store.members()?;
    ensure!(!members.is_empty(), "the status lists no member");
    let leader = members.iter().position(|member| member.leader);
    let first = burst.first_victim.map(usize::from).or(leader).unwrap_or_default();
    let victims = members.iter().cycle().skip(first).take(members.len());
    thread::scope(|scope| {
        let mut threads = vec![scope.spawn(|| in_turn(&burst.manager, None))];
        for (strikes, victim) in burst.members.iter().zip(victims) {
            threads.push(scope.spawn(move || in_turn(strikes, Some(&victim.machine))));
        }
        let mut struck = Vec::new();
        for thread in threads {
            struck.extend(thread.join().map_err(|_| anyhow!("a fault panicked"))??);
        }
        Ok(struck)
    })
}

/// The provider may delete the machine at any moment. That alone excuses a command that fails.
fn in_turn(strikes: &[Strike], machine: Option<&str>) -> Result<Vec<Fault>> {
    let (mut struck, victim) = (Vec::new(), machine.unwrap_or("the manager"));
    for Strike { after, fault, hold } in strikes {
        sleep(*after);
        if *fault == Fault::DeletedMachine && is_going(Kind::MACHINE, victim)? {
            continue;
        }
        let outcome = begin(*fault, victim).and_then(|()| {
            struck.push(*fault);
            let span = if hold.is_zero() { String::new() } else { format!(" for {hold:.1?}") };
            say(format!("fault: {fault:?} of {victim}{span}"));
            end_after(*hold, *fault, victim)
        });
        if outcome.is_err() && machine.is_some() && is_going(Kind::LAB_MACHINE, victim)? {
            say(format!("the provider has deleted {victim}, which ends its faults"));
            break;
        }
        outcome.with_context(|| format!("{fault:?} of {victim}"))?;
    }
    Ok(struck)
}

fn is_going(kind: Kind, name: &str) -> Result<bool> {
    Ok(kind.find(name)?.is_none_or(|object| object.is_deleting()))
}

fn begin(fault: Fault, victim: &str) -> Result<()> {
    let command = |words: &str| lab::fault(format!("{words} {victim}"));
    match fault {
        Fault::PowerCut => command("power off"),
        Fault::Freeze => command("freeze"),
        Fault::Partition => command("isolate"),
        Fault::NewAddressAtBoot => command("power off").and_then(|()| command("readdress")),
        Fault::NewAddressWhileRunning => command("readdress"),
        Fault::FullDisk => fill_disk(victim),
        Fault::DeletedMachine => Kind::MACHINE.delete(victim),
        Fault::ManagerKill => lab::fault("manager stop"),
    }
}

fn end_after(hold: Duration, fault: Fault, victim: &str) -> Result<()> {
    sleep(hold);
    let command = |words: &str| lab::fault(format!("{words} {victim}"));
    match fault {
        Fault::PowerCut | Fault::NewAddressAtBoot => command("power on"),
        Fault::Freeze => command("thaw"),
        Fault::Partition => command("rejoin"),
        // Or a power cut would bring the file back for good.
        Fault::FullDisk => lab::on(victim, &format!("rm {FILLER} && sync $(dirname {FILLER})"))
            .map(|_| say(format!("{victim} has room again"))),
        Fault::ManagerKill => lab::fault("manager start"),
        Fault::NewAddressWhileRunning | Fault::DeletedMachine => Ok(()),
    }
}

/// A machine that has just got its power back may not have mounted the disk yet, and the filler
/// must never land on the host's. `fallocate` fails, but keeps what it got.
fn fill_disk(machine: &str) -> Result<()> {
    let script = format!(
        "timeout 60 sh -c 'until mountpoint -q /var/lib/etcd; do sleep 0.2; done'
        fallocate -l {DISK_MIB}M {FILLER} || true
        head -c {DISK_MIB}M /dev/zero 2>&1 >>{FILLER} | grep 'No space left'"
    );
    lab::on(machine, &script).map(drop)
}
