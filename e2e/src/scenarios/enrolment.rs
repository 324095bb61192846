//! Manager and agent talk only to each other, and the agent takes only sane requests.

use std::net::IpAddr;

use capi_etcd::{
    domain::ports,
    protocol::{AgentConfig, MAX_MESSAGE_BYTES, ToAgent, ToManager},
};

use crate::harness::{agent, prelude::*};

const CONFIG: &str = AgentConfig::PATH;
const STATE: &str = "/var/lib/capi-etcd";

pub fn run() -> Result<()> {
    let spoil_token = format!(r#"cp -p {CONFIG} /root/agent.json; sed -i 's/"token": *"/&x/' {CONFIG}"#);
    let store = Manifest::standalone("enrolment")?
        .etcd(json!({"replicas": 1, "machineTemplate": {"preEtcdCommands": [spoil_token]}}))
        .apply()?;
    let (machine, address) = store.first_machine()?;
    let with_agent_stopped = |script: &str| {
        lab::on(&machine, &format!("systemctl stop capi-etcd-agent; {script}; systemctl start capi-etcd-agent"))
    };
    let true_token = format!("cp -p /root/agent.json {CONFIG}");

    store.comes_to_say(condition::PROGRESSING, &["enrolment token"])?;
    lab::on(&machine, "test ! -e /etc/capi-etcd/pki/server.crt").context("it got a certificate")?;
    with_agent_stopped(&true_token)?;
    store.converges()?;

    say("a new key with the spent token");
    with_agent_stopped(&format!("cp -a {STATE} /root/state; rm -r {STATE}/*; {true_token}"))?;
    store.comes_to_say(condition::PROGRESSING, &["pinned"])?;
    with_agent_stopped(&format!("rm -r {STATE}; cp -a /root/state {STATE}"))?;
    store.converges()?;

    let consumer = Identity::in_secret(&secret::connection(store.name))?;
    agent::turns_away(address, ports::AGENT, &consumer).context("a consumer's certificate")?;
    agent::turns_away(address, ports::AGENT, &Identity::stranger()?).context("a stranger's")?;

    // The scenario takes the manager's place.
    lab::fault("manager stop")?;
    bad_requests_are_refused(address, &Identity::manager(store)?)?;
    lab::fault("manager start")?;
    Etcd::of(store)?.put("still", "serving")
}

fn bad_requests_are_refused(address: IpAddr, manager: &Identity) -> Result<()> {
    let hello = agent::hello(address, manager)?;
    ensure!(hello.proof.is_none(), "the agent still offers its spent token");
    let held = hello.desired.context("the agent holds no document")?;

    let mut stale = Box::new(held.clone());
    stale.generation -= 1;
    stale.order.permit = None;
    let mut message = serde_json::to_value(ToAgent::Desire { desired: stale })?;
    let answer = agent::ask(address, manager, &message)?;
    let is_refusal = matches!(answer, Some(ToManager::Holding { refusal: Some(_), .. }));
    ensure!(is_refusal, "an older generation got {answer:?}");

    // Unknown fields are ignored, so only its size sets this message apart from the one just answered.
    message["padding"] = "x".repeat(MAX_MESSAGE_BYTES).into();
    let answer = agent::ask(address, manager, &message)?;
    ensure!(answer.is_none(), "an oversized request got {answer:?}");

    ensure!(agent::hello(address, manager)?.desired == Some(held), "the document has changed");
    say("a stale document and an oversized request are refused");
    Ok(())
}
