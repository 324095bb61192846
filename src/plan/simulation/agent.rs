//! How an agent carries out its order.

use std::collections::BTreeSet;

use super::{clock::Clock, etcd::Store, host::Host, seeds::Built};
use crate::{
    domain::EtcdVersion,
    protocol::{Desired, Order},
};

const REBOOT_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Agent {
    /// An order that has arrived and is not yet carried out.
    pub pending: Option<Order>,
    pub done: Option<Order>,
    /// The last document, which a manager with an old membership learns from.
    pub held: Option<Desired>,
    pub built: Option<Built>,
    pub permit_spent: bool,
    pub releases: BTreeSet<EtcdVersion>,
    pub reboots: u64,
}

impl Agent {
    pub fn order(&self) -> Option<&Order> {
        self.pending.as_ref().or(self.done.as_ref())
    }
}

pub fn permit_id(order: &Order) -> Option<u64> {
    order.permit.as_ref().map(|permit| permit.id)
}

impl Host {
    pub fn obey(&mut self, stores: &mut Vec<Store>, can_download: bool, clock: &mut Clock) {
        let staged = self.agent.order().and_then(|order| order.staged.as_ref()).map(|release| release.version);
        if let Some(version) = staged
            && can_download
            && !self.agent.releases.contains(&version)
            && clock.soon()
        {
            self.agent.releases.insert(version);
        }
        let Some(order) = &self.agent.pending else { return };
        let (version, reboots) = (order.process.release.version, order.reboots);
        if !(can_download || self.agent.releases.contains(&version)) || !clock.soon() {
            return;
        }
        self.agent.releases.insert(version);
        if reboots > self.agent.reboots {
            self.agent.reboots = reboots;
            self.power_off(clock.now + REBOOT_SECONDS);
        } else if let Some(order) = self.agent.pending.take() {
            self.carry_out(order, stores, clock.now);
        }
    }

    fn carry_out(&mut self, order: Order, stores: &mut Vec<Store>, now: u32) {
        let before = self.agent.done.take();
        let new_permit = before.as_ref().and_then(permit_id) != permit_id(&order);
        let restarts = |before: &Order| before.process != order.process || before.restarts < order.restarts;
        if new_permit || order.stopped || before.as_ref().is_some_and(restarts) {
            (self.running, self.exits) = (None, 0);
        }
        if let Some(permit) = order.permit.as_ref().filter(|_| new_permit) {
            self.set_aside.extend(self.disk.take().map(|disk| disk.content()));
            self.agent.permit_spent = false;
            if permit.restoring {
                self.plant(permit, stores, now);
            }
        }
        if before.is_some_and(|before| before.defrag.count < order.defrag.count)
            && let Some(disk) = &mut self.disk
        {
            disk.bytes = stores[disk.store].used_bytes;
        }
        self.agent.done = Some(order);
    }
}
