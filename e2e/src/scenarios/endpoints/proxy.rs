//! No DNS and no balancer: a proxy on each machine that needs the store.

use capi_etcd::{
    api::names::PROXY_LABEL,
    domain::ports,
    protocol::{Roster, ToAgent},
};

use super::journey;
use crate::harness::{Proxy, agent, prelude::*};

pub fn run() -> Result<()> {
    let store = with_a_proxied_worker(Manifest::flavor("proxy", "proxy")?).create()?;
    ensure!(store.status()?["endpoints"] == json!([Proxy::URL]), "{}", store.status()?);
    store.control_plane_comes_up()?;
    let first = store.control_plane_machines()?.pop().context("there is no control-plane Machine")?;
    let worker = until("the worker writes through its proxy", || {
        let worker = store.proxied_workers()?.pop().context("there is no worker")?;
        Proxy { machine: &worker }.writes(store)?;
        Ok(worker)
    })?;
    let (first, worker) = (Proxy { machine: &first }, Proxy { machine: &worker });

    // The journey shows that no machine is replaced, so this change has caused no rollout.
    let script = || objects::read_secret(&secret::proxy(store.name), secret::PROXY_KEY);
    let original = script()?;
    journey::run(store, &|machines| store.proxies_lead_to(machines))?;
    ensure!(script()? != original, "the Secret for new machines has not followed the members");
    worker.writes(store)?;
    is_named_while_unreachable(store, &worker)?;

    lab::fault("manager stop")?;
    lab::fault("service stop mirror")?;
    remembers_across_a_reboot(store, &first)?;
    leaves_a_frozen_member(store, &first)?;
    takes_a_list_by_hand(store, &first)?;
    lab::fault("manager start")?;
    until("the manager's list is in force again", || store.proxies_lead_to(&store.machines()?))?;

    // The scenario takes the manager's place.
    lab::fault("manager stop")?;
    takes_only_the_managers_newer_lists(store, &first)
}

/// The worker gets the very file and command that the control plane has.
fn with_a_proxied_worker(manifest: Manifest) -> Manifest {
    let kubeadm = &manifest.spec("KubeadmControlPlane")["kubeadmConfigSpec"];
    let install = json!({"files": kubeadm["files"], "preKubeadmCommands": kubeadm["preKubeadmCommands"]});
    let labelled = json!({"replicas": 1, "template": {"metadata": {"labels": {PROXY_LABEL: ""}}}});
    let manifest = manifest.merge("KubeadmConfigTemplate", "-md-0", json!({"template": {"spec": install}}));
    manifest.merge("MachineDeployment", "-md-0", labelled)
}

fn is_named_while_unreachable(store: Store, proxy: &Proxy) -> Result<()> {
    lab::on(proxy.machine, &format!("systemctl stop {}", Proxy::UNIT))?;
    store.comes_to_say(condition::ENDPOINT_READY, &[proxy.machine])?;
    lab::on(proxy.machine, &format!("systemctl start {}", Proxy::UNIT))?;
    until("it is named no more", || {
        let message = store.says(condition::ENDPOINT_READY, &["=True"])?;
        ensure!(!message.contains(proxy.machine), "{message}");
        Ok(())
    })
}

/// None of the addresses that the machine was made with is a member's any more.
fn remembers_across_a_reboot(store: Store, proxy: &Proxy) -> Result<()> {
    lab::fault(format!("power off {}", proxy.machine))?;
    lab::fault(format!("power on {}", proxy.machine))?;
    until("its API server is back, with no manager", || store.api_server_writes(proxy.machine))?;
    proxy.leads_to(&store.machines()?)
}

fn leaves_a_frozen_member(store: Store, proxy: &Proxy) -> Result<()> {
    let frozen = proxy.busiest_of(&store.machines()?)?;
    lab::fault(format!("freeze {frozen}"))?;
    // An API server would give up on them by itself, but no sooner than this.
    within(25, "the proxy has cut its connections to the frozen member", || {
        let open = proxy.connections_to(&frozen)?;
        ensure!(open == 0, "{open} are open");
        Ok(())
    })?;
    until("writes get through", || store.api_server_writes(proxy.machine))?;
    lab::fault(format!("thaw {frozen}"))?;
    until("every member serves", || store.every_member_serves())
}

fn takes_a_list_by_hand(store: Store, proxy: &Proxy) -> Result<()> {
    let mut others = store.machines()?;
    refused(proxy.command(&["set-members", "not-an-address"]), &["not-an-address", "IP address"])?;
    proxy.leads_to(&others)?;

    // Not the busiest, so that there are connections to move.
    let busiest = proxy.busiest_of(&others)?;
    let chosen = others.remove(others.iter().position(|machine| *machine != busiest).context("there is one member")?);
    proxy.command(&["set-members", &Store::address(&chosen)?.to_string()])?;
    until("the API server's connections have moved to the one that was set", || {
        proxy.leads_to(std::slice::from_ref(&chosen))?;
        for other in &others {
            ensure!(proxy.connections_to(other)? == 0, "some are open to {other}");
        }
        store.api_server_writes(proxy.machine)
    })
}

fn takes_only_the_managers_newer_lists(store: Store, proxy: &Proxy) -> Result<()> {
    let (address, manager) = (Store::address(proxy.machine)?, Identity::manager(store)?);
    let consumer = Identity::in_secret(&secret::connection(store.name))?;
    agent::turns_away(address, ports::AGENT, &consumer).context("a consumer's certificate")?;
    agent::turns_away(address, ports::AGENT, &Identity::stranger()?).context("a stranger's")?;

    let in_force = || anyhow::Ok(agent::hello(address, &manager)?.report.proxy.context("it is no proxy")?.roster);
    let held = in_force()?;
    let mut shorter = held.clone();
    shorter.members.pop_first();
    let offer = |number| {
        let roster = Roster { number, ..shorter.clone() };
        agent::tell(address, &manager, &ToAgent::Roster { roster, lingering: Vec::new() })
    };
    offer(held.number - 1)?;
    offer(held.number)?;
    stays(1, "a list that is not newer is not taken", || {
        ensure!(in_force()? == held, "the list is now {:?}", in_force()?.members);
        Ok(())
    })?;
    offer(held.number + 1)?;
    until("the same list is taken with a higher number", || {
        ensure!(in_force()?.members == shorter.members, "the list is {:?}", in_force()?.members);
        Ok(())
    })
}
