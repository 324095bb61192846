//! A control plane that does not install the proxy is held at the gate until it does.

use crate::harness::{manifest, prelude::*};

const OWN_FILE: &str = "/etc/motd";
const OWN_COMMAND: &str = "echo \"it's mine\"";
const REFUSAL: &str = "this Secret is not allowed";

pub fn run() -> Result<()> {
    let refusal = refuse_secret(&secret::proxy("proxy-apply"))?;
    let applied = without_the_proxy("proxy-apply", "Apply")?;
    let verified = without_the_proxy("proxy-verify", "Verify")?;
    applied.comes_to_say(condition::PROGRESSING, &[REFUSAL])?;
    stays(5, "the gate waits for the installer", || Kind::SECRET.absent(&secret::control_plane_client(applied.name)))?;
    manifest::kubectl(&["delete"], &refusal)?;
    is_wired(applied)?;

    let before = kubeadm_settings(verified)?;
    until("the store serves", || Etcd::of(verified)?.get("any"))?;
    let message = verified.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False ProxyMissing"])?;
    stays(3, "Verify holds the gate and writes nothing", || {
        Kind::SECRET.absent(&secret::control_plane_client(verified.name))?;
        ensure!(verified.control_plane_machines()?.is_empty(), "there is a control-plane Machine");
        ensure!(kubeadm_settings(verified)? == before, "it is now {}", kubeadm_settings(verified)?);
        Ok(())
    })?;
    let start = message.find("kubectl patch").context("the message holds no command")?;
    lab::host(&["sh", "-ec", &message[start..]])?;
    is_wired(verified)?;
    grows_while_the_script_cannot_be_written(applied)
}

fn refuse_secret(name: &str) -> Result<Vec<Value>> {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"], "resourceNames": [name]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": REFUSAL}]});
    let objects = vec![
        object("ValidatingAdmissionPolicy", policy),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ];
    let left = objects.clone();
    at_exit(move || manifest::kubectl(&["delete", "--ignore-not-found"], &left).map(drop));
    manifest::kubectl(&["apply"], &objects)?;
    Ok(objects)
}

/// The script lists the members, so it is due again when the second has joined.
fn grows_while_the_script_cannot_be_written(store: Store) -> Result<()> {
    let script = secret::proxy(store.name);
    Kind::SECRET.patch(&script, json!({"immutable": true}))?;
    store.change(json!({"replicas": 3}))?;
    store.comes_to_say(condition::PROGRESSING, &[&script, "immutable"])?;
    until("the third member joins all the same", || store.members_match_machines())?;
    Kind::SECRET.delete(&script)?;
    store.converges()
}

/// The user's own file and command take the place of the template's.
fn without_the_proxy(name: &'static str, wiring: &str) -> Result<Store> {
    let own = json!({"files": [{"path": OWN_FILE, "content": "mine"}], "preKubeadmCommands": [OWN_COMMAND]});
    Manifest::flavor(name, "proxy")?
        .without_booting_the_control_plane()
        .etcd(json!({"replicas": 1, "controlPlaneWiring": wiring}))
        .merge("KubeadmControlPlane", "-control-plane", json!({"kubeadmConfigSpec": own}))
        .apply()
}

fn kubeadm_settings(store: Store) -> Result<Value> {
    Ok(Kind::CONTROL_PLANE.get(&store.control_plane())?["spec"]["kubeadmConfigSpec"].clone())
}

fn is_wired(store: Store) -> Result<()> {
    store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=True Wired"])?;
    let settings = kubeadm_settings(store)?;
    let (files, commands) = (settings["files"].items(), settings["preKubeadmCommands"].items());
    let source = json!({"name": secret::proxy(store.name), "key": secret::PROXY_KEY});
    let script = files.iter().find(|file| file["contentFrom"]["secret"] == source);
    let path = script.with_context(|| format!("no file comes from {source}: {settings}"))?["path"].text();
    ensure!(commands.iter().any(|command| command.text().contains(path)), "nothing runs {path}: {settings}");
    let has_own = files.iter().any(|file| file["path"] == OWN_FILE) && commands.contains(&json!(OWN_COMMAND));
    ensure!(has_own, "the user's own file or command is lost: {settings}");

    until("the gate is open, and a machine's bootstrap data installs the proxy", || {
        let machine = store.control_plane_machines()?.pop().context("there is no Machine")?;
        let data = Kind::MACHINE.get(&machine)?["spec"]["bootstrap"]["dataSecretName"].text().to_owned();
        ensure!(!data.is_empty(), "{machine} has no bootstrap data");
        ensure!(objects::read_secret(&data, "value")?.contains(path), "Secret {data} lacks {path}");
        Ok(())
    })
}
