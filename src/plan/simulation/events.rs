//! Faults and changes of the spec, and what each does.

use super::{
    host::{BROKEN_FLAG, BROKEN_PATCH, BROKEN_TEMPLATE},
    operator::Source,
    world::{World, new_address},
};
use crate::{
    domain::EtcdVersion,
    plan::{Intent, Window},
    protocol::{AlarmKind, BackupReason, BackupRequest, Setting},
    state::Template,
};

/// What can befall one machine. Spans are in seconds.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    PowerOff(u32),
    Destroy,
    /// Cut off from its peers.
    Isolate(u32),
    /// Cut off from the manager.
    Hide(u32),
    Wipe,
    Corrupt,
    Readdress,
    Delete,
    Remediate,
    DeleteFirst,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The number picks among the machines that exist by then.
    One(u8, Fault),
    All(Fault),
    ManagerDown(u32),
    DownloadsDown(u32),
    TemplateMissing(u32),
    /// From now on, a host takes this long to be provisioned.
    SlowHosts(u32),
    /// From now on, the provider lists first an address at which only the manager reaches a host.
    Decoys,
    /// History grows to this share of the quota, in percent.
    Bloat(u64),
    /// Live keys take the whole quota.
    Fill,
    Replicas(usize),
    NewTemplate,
    BrokenTemplate,
    RolloutAfter,
    NoSurge,
    Version(u32, u32),
    BrokenFlag,
    RaiseQuota,
    NewTrust,
    Gateway,
    Reboot,
    Restart,
    Defrag,
    /// The maintenance window closes or opens.
    Window(bool),
    Retry,
    BackUp,
    /// With whether the operator says that the members out of reach are stopped.
    Restore(Source, bool),
    /// The operator deletes every EtcdRestore.
    Abandon,
    /// The management cluster is backed up, and is restored from that.
    CopyState,
    RollBackState,
    DeleteCluster,
    /// The operator takes back whatever in the spec cannot work.
    Mend,
}

impl World {
    pub fn apply(&mut self, event: Event, intent: &mut Intent) {
        let now = self.clock.now;
        let names: Vec<String> = self.hosts.keys().cloned().collect();
        let process = &mut intent.process;
        match event {
            Event::One(_, _) if names.is_empty() => {}
            Event::One(nth, fault) => self.strike(&names[usize::from(nth) % names.len()], fault),
            Event::All(fault) => names.iter().for_each(|name| self.strike(name, fault)),
            Event::ManagerDown(span) => self.manager_down_until = now + span,
            Event::DownloadsDown(span) => self.downloads_down_until = now + span,
            Event::TemplateMissing(span) => self.template_missing_until = now + span,
            Event::SlowHosts(span) => self.provision_seconds = span,
            Event::Decoys => self.has_decoys = true,
            Event::Bloat(percent) => self.grow(process.quota_bytes * percent / 100, false),
            Event::Fill => self.grow(process.quota_bytes, true),
            Event::Replicas(replicas) => intent.replicas = replicas,
            Event::NewTemplate => intent.template.digest = now.to_string(),
            Event::BrokenTemplate => intent.template.digest = BROKEN_TEMPLATE.into(),
            Event::RolloutAfter => intent.rollout_after = Some(self.clock.timestamp()),
            Event::NoSurge => intent.surge = false,
            Event::Version(minor, patch) => process.release.version = EtcdVersion::new(minor, patch),
            Event::BrokenFlag => process.extra_args = vec![Setting { name: BROKEN_FLAG.into(), value: String::new() }],
            Event::RaiseQuota => process.quota_bytes *= 2,
            Event::Gateway => process.gateway = true,
            Event::NewTrust => process.trust = now.to_string(),
            Event::Reboot => intent.reboot = now.to_string(),
            Event::Restart => intent.restart = now.to_string(),
            Event::Defrag => intent.defragment = now.to_string(),
            Event::Window(is_open) => {
                intent.window = if is_open { Window::Open } else { Window::Unreadable(String::new()) }
            }
            Event::Retry => intent.retry = now.to_string(),
            Event::BackUp => self.back_up(BackupRequest { id: String::new(), reason: BackupReason::Scheduled }),
            // These befall the management cluster.
            Event::Restore(..) | Event::Abandon | Event::CopyState | Event::RollBackState | Event::DeleteCluster => {}
            Event::Mend => {
                intent.window = Window::Open;
                process.extra_args.clear();
                if process.release.version.patch == BROKEN_PATCH {
                    process.release.version.patch += 1;
                }
                if intent.template.digest == BROKEN_TEMPLATE {
                    intent.template = Template::default();
                }
            }
        }
        // The API refuses to replace a lone member without a spare machine.
        intent.surge |= intent.replicas < 3;
        self.news = true;
        self.clock.stir();
    }

    pub fn strike(&mut self, name: &str, fault: Fault) {
        let now = self.clock.now;
        let Some(host) = self.hosts.get_mut(name) else { return };
        let Some(machine) = &mut host.machine else { return };
        match fault {
            Fault::PowerOff(span) => host.power_off(now + span),
            Fault::Destroy => host.destroy(),
            Fault::Isolate(span) => host.isolated_until = now + span,
            Fault::Hide(span) => host.hidden_until = now + span,
            Fault::Wipe => (host.disk, host.running, host.set_aside) = (None, None, Vec::new()),
            Fault::Readdress => (machine.addresses, host.moved) = (new_address(&mut self.clock), true),
            Fault::Delete => machine.deleting = true,
            Fault::Remediate => machine.remediate = true,
            Fault::DeleteFirst => machine.delete_first = true,
            Fault::Corrupt => {
                // The hash check names a member only if a majority agrees against it.
                if let Some(disk) = host.disk.filter(|_| host.serves(&self.stores)) {
                    let store = &mut self.stores[disk.store];
                    if store.quorum.len() >= 3 && !store.is_corrupt() {
                        store.raise(disk.member, AlarmKind::Corrupt);
                    }
                }
            }
        }
        if matches!(fault, Fault::PowerOff(_) | Fault::Destroy | Fault::Isolate(_) | Fault::Wipe | Fault::Readdress) {
            host.struck_at = Some(now);
        }
        self.news = true;
        self.clock.stir();
    }

    fn grow(&mut self, bytes: u64, live: bool) {
        let Some(index) = self.stores.iter().rposition(|store| store.restored.is_some()).or(self.first_served) else {
            return;
        };
        let store = &mut self.stores[index];
        store.revision += 1;
        if live {
            store.used_bytes = bytes;
        }
        for disk in self.hosts.values_mut().filter_map(|host| host.disk.as_mut()) {
            disk.bytes = disk.bytes.max(bytes);
        }
    }
}
