//! What is measured at each size and at the largest, and what it is held against.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{
    etcd::Fault,
    meters,
    rig::{ONE_ON_ROUTE53_IN, Restarts, Rig},
};
use crate::{
    bench::{
        Sheet,
        Target::{self, AtMost, ExcessAtMost, RatioAtMost},
    },
    harness::{account::Calls, say},
};

/// Beyond this size, the targets are more memory, and none for CPU or for a whole restart.
const LARGE: usize = 1000;
const NOTICED: Option<Target> = Some(AtMost(10.0));
/// Beyond what one run differs from the next.
const NO_LARGER: Target = RatioAtMost(1.05);
const NO_SLOWER: Target = ExcessAtMost(1.0);
const NOTICED_AFTER_RESTART: &str = "closed stream noticed as soon as that restart is over";
const FAULTS: [(Fault, &str); 2] = [(Fault::Closed, "closed stream noticed"), (Fault::Frozen, "frozen member noticed")];

/// Writes on the sheet and prints at once, since the row is long.
pub struct Figures<'a> {
    pub sheet: &'a mut Sheet,
    pub size: usize,
}

/// Of one idle cluster.
pub struct Cost {
    memory_kib: f64,
    cpu_ms_a_minute: f64,
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

impl Figures<'_> {
    fn memory(&self) -> Option<Target> {
        Some(AtMost(if self.size > LARGE { 256.0 } else { 200.0 }))
    }

    fn add(&mut self, name: &str, unit: &'static str, samples: &[f64], target: Option<Target>) {
        let name = format!("{} clusters: {name}", self.size);
        say(format!("{name}: {samples:.2?} {unit}"));
        let figure = self.sheet.figure(&name, unit);
        figure.ours.extend(samples);
        figure.target = target;
    }

    fn compare(&mut self, name: &str, unit: &'static str, samples: &[f64], baseline: (&str, &[f64]), target: Target) {
        self.add(name, unit, samples, Some(target));
        say(format!("  {}: {:.2?} {unit}", baseline.0, baseline.1));
        let figure = self.sheet.figure(&format!("{} clusters: {name}", self.size), unit);
        for sample in baseline.1 {
            figure.against(baseline.0, *sample);
        }
    }

    pub async fn grow(&mut self, rig: &mut Rig) -> Result<()> {
        let seconds = rig.grow(self.size).await?;
        self.add("founding, for each new one", "ms", &[seconds * 1000.0], None);
        Ok(())
    }

    pub async fn idle(&mut self, rig: &Rig, span: Duration) -> Result<Cost> {
        let idle = rig.idle(span).await?;
        let (cpu, seconds) = (mean(&idle.cpu_percent), span.as_secs());
        self.add("memory", "MiB", &idle.resident_mib, self.memory());
        // A median of the parts would leave out work that comes in bursts.
        self.add(
            &format!("idle CPU over {seconds} s"),
            "% of a core",
            &[cpu],
            (self.size <= LARGE).then_some(AtMost(25.0)),
        );
        self.add("idle CPU in each part of that", "% of a core", &idle.cpu_percent, None);
        self.add("idle writes to the API server, the Lease aside", "writes", &[idle.writes as f64], Some(AtMost(0.0)));
        self.add("idle reads from the API server", "a second", &[idle.reads_a_second], None);
        self.add("streams that broke while idle", "streams", &[idle.broken_streams as f64], Some(AtMost(0.0)));
        self.add("peak memory, with founding and scrapes of the metrics", "MiB", &[meters::peak_mib()?], self.memory());
        let clusters = self.size as f64;
        Ok(Cost { memory_kib: mean(&idle.resident_mib) * 1024.0 / clusters, cpu_ms_a_minute: cpu * 600.0 / clusters })
    }

    pub fn cost(&mut self, cost: &Cost, at_100: &Cost) {
        for (name, unit, ours, base) in [
            ("memory for each", "KiB", cost.memory_kib, at_100.memory_kib),
            ("idle CPU for each", "ms a minute", cost.cpu_ms_a_minute, at_100.cpu_ms_a_minute),
        ] {
            self.compare(name, unit, &[ours], ("at 100", &[base]), RatioAtMost(1.0));
        }
    }

    pub async fn failures(&mut self, rig: &Rig) -> Result<()> {
        for (fault, name) in FAULTS {
            self.add(name, "s", &rig.notice(fault).await?, NOTICED);
        }
        Ok(())
    }

    pub async fn restart(&mut self, rig: &Rig) -> Result<Restarts> {
        let restarts = rig.restart().await?;
        self.add("restart, until earlier failures are noticed", "s", &restarts.missed_noticed, Some(AtMost(5.0)));
        self.add("the manager's own processor time until then", "s", &restarts.cpu_seconds, None);
        let target = NOTICED.filter(|_| self.size <= LARGE);
        self.add("restart, until every agent and proxy is followed", "s", &restarts.seconds, target);
        self.add(NOTICED_AFTER_RESTART, "s", &restarts.noticed, NOTICED);
        self.add("memory after a restart", "MiB", &restarts.resident_mib, self.memory());
        self.add("peak memory of a restart", "MiB", &restarts.peak_mib, self.memory());
        Ok(restarts)
    }

    pub fn route53(&mut self, calls: &Calls) -> Result<()> {
        if self.size < ONE_ON_ROUTE53_IN {
            return Ok(());
        }
        let times: Vec<_> =
            calls.ours()?.iter().filter(|call| call.service == "route53").map(|call| call.time).collect();
        ensure!(!times.is_empty(), "stores have names in Route 53, but the lab's AWS has recorded no call to it");
        self.add("Route 53 calls so far", "calls", &[times.len() as f64], None);
        for seconds in [1.0, 10.0] {
            let rate = meters::busiest(times.clone(), seconds);
            self.add(&format!("Route 53 calls in the busiest {seconds} s"), "a second", &[rate], Some(AtMost(5.0)));
        }
        Ok(())
    }

    pub async fn unrelated(&mut self, rig: &Rig, without: &Restarts) -> Result<Restarts> {
        let (count, before) = (10 * self.size, meters::resident_mib()?);
        let name = |what: &str| format!("{what}, with {count} unrelated Secrets and as many Machines");
        say(format!("adding {count} unrelated Secrets and as many Machines"));
        rig.objects.add_unrelated(count).await?;
        rig.settle().await?;
        self.compare(&name("memory"), "MiB", &[meters::resident_mib()?], ("without", &[before]), NO_LARGER);
        let with = rig.restart().await?;
        for (what, with, without) in [
            ("memory after a restart", &with.resident_mib, &without.resident_mib),
            ("peak memory of a restart", &with.peak_mib, &without.peak_mib),
        ] {
            self.compare(&name(what), "MiB", with, ("without", without), NO_LARGER);
        }
        Ok(with)
    }

    pub async fn silent(&mut self, rig: &mut Rig, without: &Restarts) -> Result<()> {
        let count = self.size / 5;
        let name = |what: &str| format!("{what}, beside {count} that never answer");
        let mut noticed = Vec::new();
        for (fault, _) in FAULTS {
            noticed.push(rig.notice(fault).await?);
        }
        let founded = rig.found_singly().await?;
        say(format!("adding {count} clusters whose machines never answer"));
        rig.add_silent(count).await?;
        rig.settle().await?;
        for ((fault, what), without) in FAULTS.into_iter().zip(noticed) {
            self.compare(&name(what), "s", &rig.notice(fault).await?, ("without", &without), NO_SLOWER);
        }
        self.compare(&name("founding one more"), "s", &rig.found_singly().await?, ("without", &founded), NO_SLOWER);
        let with = rig.restart().await?;
        self.compare(&name("restart"), "s", &with.seconds, ("without", &without.seconds), RatioAtMost(1.25));
        self.compare(&name(NOTICED_AFTER_RESTART), "s", &with.noticed, ("without", &without.noticed), NO_SLOWER);
        self.add(&name("memory after a restart"), "MiB", &with.resident_mib, None);
        Ok(())
    }
}
