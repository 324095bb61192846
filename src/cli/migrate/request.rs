//! The EtcdCluster that asks for a migration: one that exists, or one made after the control plane.

use json_patch::merge;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    api::EtcdCluster,
    capi::{self, Cluster, ControlPlane, contract_resource, core_resource},
    cli::{Error, session::Session},
    controller::{
        migration_checks::{asked, kubeadm_series},
        migration_wiring::is_stacked,
    },
    domain::Minor,
    state::migration::Way,
};

/// For a new store, by the series that the cluster's kubeadm starts. With that one, the way back stays open.
const RELEASES: [(Minor, &str); 3] = [(Minor(5), "v3.5.36"), (Minor(6), "v3.6.17"), (Minor(7), "v3.7.4")];

#[derive(clap::Args)]
#[group(id = "store")]
pub struct Flags {
    /// spec.backup.url, such as s3://backups/prod
    #[arg(long, value_name = "URL")]
    backup_url: Option<String>,
    /// spec.backup.credentialsSecretName
    #[arg(long, value_name = "SECRET", requires = "backup_url")]
    backup_secret: Option<String>,
    /// Go without backups
    #[arg(long, conflicts_with = "backup_url")]
    without_backups: bool,
    /// An infrastructure machine template [default: a copy of the control plane's]
    #[arg(long, value_name = "NAME")]
    machine_template: Option<String>,
    /// The etcd release [default: one of the series that the cluster's kubeadm starts]
    #[arg(long, value_name = "VERSION")]
    etcd_version: Option<String>,
    /// The number of members [default: 3]
    #[arg(long)]
    replicas: Option<i32>,
}

pub struct Request {
    /// As it is to be.
    pub store: EtcdCluster,
    pub way: Way,
    /// All of a new store's spec, and otherwise what changes.
    spec: Value,
    is_new: bool,
    template: Option<(Api<DynamicObject>, DynamicObject)>,
}

impl Flags {
    fn spec(&self) -> Value {
        let mut spec = json!({});
        for (given, patch) in [
            (self.backup_url.is_some(), json!({"backup": {"url": self.backup_url}})),
            (self.backup_secret.is_some(), json!({"backup": {"credentialsSecretName": self.backup_secret}})),
            (self.without_backups, json!({"withoutBackups": true})),
            (
                self.machine_template.is_some(),
                json!({"machineTemplate": {"infrastructureRef": {"name": self.machine_template}}}),
            ),
            (self.etcd_version.is_some(), json!({"version": self.etcd_version})),
            (self.replicas.is_some(), json!({"replicas": self.replicas})),
        ] {
            given.then(|| merge(&mut spec, &patch));
        }
        spec
    }
}

impl Request {
    pub async fn new(
        session: &Session,
        flags: &super::Flags,
        cluster: &Cluster,
        control_plane: &ControlPlane,
        existing: Option<EtcdCluster>,
    ) -> Result<Self, Error> {
        let (name, mut spec, mut template) = (cluster.0.name_any(), flags.store.spec(), None);
        let earlier = existing.as_ref().and_then(|store| store.spec.adopt.clone()?.connection_secret_name);
        spec["adopt"] = match (flags.to, flags.connection_secret.clone().or(earlier)) {
            (Some(_), _) if existing.is_none() => {
                return Err(Error::Refused(format!("Cluster {name} has no EtcdCluster to leave")));
            }
            (Some(_), _) => json!({"from": null, "connectionSecretName": null, "to": "Stacked"}),
            (None, Some(secret)) => json!({"from": "External", "connectionSecretName": secret, "to": null}),
            (None, None) if is_stacked(control_plane.config()) => json!({"from": "Stacked", "to": null}),
            (None, None) => {
                let message =
                    format!("Cluster {name} uses external etcd; name a Secret for it with --connection-secret");
                return Err(Error::Usage(message));
            }
        };
        if existing.is_none() {
            let mut reference = control_plane.0.data["spec"]["machineTemplate"]["spec"]["infrastructureRef"].clone();
            if flags.store.machine_template.is_none() {
                template = Some(copy_template(session, cluster, &mut reference).await?);
            }
            let series = kubeadm_series(control_plane).map(|(_, series)| series);
            let version = RELEASES.iter().find(|(of, _)| Some(*of) == series).map(|(_, release)| release);
            let mut whole =
                json!({"clusterName": name, "version": version, "machineTemplate": {"infrastructureRef": reference}});
            if control_plane.config()["format"] == "ignition" {
                whole["machineTemplate"]["format"] = "Ignition".into();
            }
            // This also drops the nulls, which the API server refuses for an enum in a new object.
            merge(&mut whole, &spec);
            spec = whole;
        }
        let mut store = existing.as_ref().map_or(json!({"metadata": {"name": name}}), |store| json!(store));
        merge(&mut store["spec"], &spec);
        let store: EtcdCluster = serde_json::from_value(store).map_err(|error| Error::Usage(error.to_string()))?;
        let way = asked(&store.spec).ok_or_else(|| Error::Usage("spec.adopt is incomplete".into()))?;
        Ok(Self { store, way, spec, is_new: existing.is_none(), template })
    }

    pub async fn write(&self, session: &Session, dry_run: bool) -> Result<(), Error> {
        let (name, create) = (self.store.name_any(), PostParams { dry_run, field_manager: None });
        if let Some((api, template)) = &self.template {
            session.call(api.create(&create, template)).await?;
        }
        let resource = ApiResource::erase::<EtcdCluster>(&());
        let api = capi::api(&session.client, &session.namespace, &resource);
        let object = DynamicObject::new(&name, &resource).data(json!({"spec": self.spec}));
        let written = match self.is_new {
            true => session.call(api.create(&create, &object)).await?,
            false => {
                let params = PatchParams { dry_run, ..PatchParams::default() };
                session.call(api.patch(&name, &params, &Patch::Merge(&object.data))).await?
            }
        };
        if written.data["spec"]["adopt"].is_null() {
            return Err(Error::Refused("the installed provider is too old to migrate a cluster; upgrade it".into()));
        }
        Ok(())
    }
}

/// The control plane's own may be deleted at its next change. Points `reference` at the copy.
async fn copy_template(
    session: &Session,
    cluster: &Cluster,
    reference: &mut Value,
) -> Result<(Api<DynamicObject>, DynamicObject), Error> {
    let [group, kind, original] =
        ["apiGroup", "kind", "name"].map(|field| reference[field].as_str().unwrap_or_default());
    let resource = session.call(contract_resource(&session.client, group, kind)).await?;
    let resource = resource.ok_or_else(|| Error::NotFound(format!("no installed provider has {kind}")))?;
    let api = capi::api(&session.client, &session.namespace, &resource);
    let original = session.call(api.get(original)).await?;
    let name = format!("{}-etcd-{:05x}", cluster.0.name_any(), fastrand::u32(..1 << 20));
    let mut copy = DynamicObject::new(&name, &resource).data(json!({"spec": original.data["spec"]}));
    copy.owner_references_mut().extend(cluster.0.owner_ref(&core_resource("Cluster")));
    reference["name"] = name.into();
    Ok((api, copy))
}
