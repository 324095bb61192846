//! Making a machine: its bootstrap Secret, its InfraMachine and its Machine, in that order.

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;

use crate::{
    api::Reason,
    bootstrap,
    capi::{Cluster, MACHINE_FINALIZER, clone_template, contract_resource, core_resource},
    controller::{
        runtime::{
            MANAGER,
            error::{Error, halted},
            patch::{merge, with_cluster_owner},
        },
        scope::{
            Scope,
            secrets::{self, Kind, Secrets},
            state_secret::Persisted,
        },
        services::{downloads, machines},
    },
    protocol::{AgentConfig, CallOut, Downloads},
    state::{State, Template},
};

/// Everything that a new machine is made from, read and checked before one is planned.
pub struct Factory<'a> {
    scope: &'a Scope<'a>,
    cluster: &'a Cluster,
    template: DynamicObject,
    infra: ApiResource,
    contents: Vec<Vec<u8>>,
    downloads: Downloads,
    agent: bootstrap::AgentSource,
    control_cas: String,
    call_out: Option<CallOut>,
}

impl<'a> Factory<'a> {
    pub async fn load(
        scope: &'a Scope<'a>,
        secrets: &mut Secrets<'_>,
        cluster: &'a Cluster,
        state: &State,
        made_from: &Template,
        control_cas: String,
        agent: bootstrap::AgentSource,
    ) -> Result<Self, Error> {
        let spec = &scope.etcd.spec;
        let reference = &spec.machine_template.infrastructure_ref;
        let (group, kind, name) = (&reference.api_group, &reference.kind, &reference.name);
        let missing = |cause: String| {
            halted(Reason::TemplateNotFound, format!("spec.machineTemplate.infrastructureRef cannot be used: {cause}"))
        };
        let resource = async |kind: &str| {
            let found = contract_resource(&scope.context.client, group, kind).await?;
            found.ok_or_else(|| {
                missing(format!("no installed provider has {kind} in {group} on contract v1beta1 or v1beta2"))
            })
        };
        let (templates, infra) = (scope.api(&resource(kind).await?), resource(&made_from.kind).await?);
        let template = match templates.get_opt(name).await {
            Err(kube::Error::Api(status)) if status.is_forbidden() => {
                return Err(missing(status.message));
            }
            other => other?
                .ok_or_else(|| missing(format!("{kind} {name} does not exist in namespace {}", scope.namespace)))?,
        };
        // The owner makes the template move, and go, with the Cluster.
        let owners = with_cluster_owner(template.owner_references(), cluster);
        if owners != template.owner_references() {
            let metadata = json!({"resourceVersion": template.resource_version(), "ownerReferences": owners});
            merge(&templates, name, json!({"metadata": metadata})).await?;
        }
        let contents = contents(scope, secrets).await?;
        let downloads = downloads::read(scope, secrets).await?;
        let call_out = scope.call_out(state);
        let factory = Self { scope, cluster, template, infra, contents, downloads, agent, control_cas, call_out };
        // With the longest name and token there can be.
        factory.data(&"m".repeat(63), crate::domain::Redacted::new("t".repeat(64)))?;
        if !cluster.is_provisioned() {
            return Err(halted(
                Reason::WaitingForInfrastructure,
                format!("the infrastructure of Cluster {} is not provisioned yet", spec.cluster_name),
            ));
        }
        Ok(factory)
    }

    /// The machines' role, if it is one that the AWS provider gives to every cluster's nodes.
    pub fn shared_role(&self) -> Option<&str> {
        let profile = self.template.data["spec"]["template"]["spec"]["iamInstanceProfile"].as_str()?;
        let name = profile.strip_suffix(".cluster-api-provider-aws.sigs.k8s.io")?;
        ["nodes", "control-plane"].contains(&name).then_some(profile)
    }

    fn data(&self, machine: &str, token: crate::domain::Redacted) -> Result<String, Error> {
        let template = &self.scope.etcd.spec.machine_template;
        let (machine, control_cas, call_out) = (machine.to_owned(), self.control_cas.clone(), self.call_out.clone());
        let (data_disk, cluster) =
            (template.data_disk.is_some(), format!("{}/{}", self.scope.namespace, self.scope.name));
        let agent = AgentConfig { machine, control_cas, token, data_disk, call_out, cluster };
        bootstrap::data(template, &self.contents, &agent, &self.agent, &self.downloads)
            .map_err(|error| halted(Reason::BootstrapDataInvalid, error.to_string()))
    }

    pub async fn create(&self, secrets: &mut Secrets<'_>, state: &Persisted, name: &str) -> Result<(), Error> {
        let scope = self.scope;
        if let Some((reason, message)) = secrets.conflict(name).await? {
            return Err(halted(reason, message));
        }
        let data = self.data(name, state.token(name))?;
        let format = bootstrap::format_name(scope.etcd.spec.machine_template.format);
        secrets.put(name, &[("value", &data), ("format", format)], Kind::Bootstrap).await?;

        let infra_machines = scope.api(&self.infra);
        let mut infra_uid = infra_machines.get_metadata_opt(name).await?.and_then(|found| found.uid());
        if infra_uid.is_none() {
            let ours = machines::metadata(scope, name);
            let mut infra = clone_template(&self.template, &self.infra, name);
            infra.labels_mut().extend(ours.labels.unwrap_or_default());
            let wanted = scope.etcd.spec.machine_template.metadata.iter();
            infra.annotations_mut().extend(wanted.flat_map(|metadata| metadata.annotations.clone()));
            // The Machine must be able to become the controller.
            infra.metadata.owner_references = kube::Resource::owner_ref(&scope.etcd, &()).map(|owner| vec![owner]);
            infra_uid = infra_machines.create(&PostParams::default(), &infra).await?.uid();
        }

        let mut spec = json!({
            "clusterName": scope.etcd.spec.cluster_name,
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {"apiGroup": self.infra.group, "kind": self.infra.kind, "name": name},
        });
        if let Some(version) = machines::version(scope, self.cluster).await? {
            spec["version"] = version.into();
        }
        if let Some(domain) = state.membership.machines.get(name).and_then(|record| record.failure_domain.clone()) {
            spec["failureDomain"] = domain.into();
        }
        // Cluster API would set the finalizer and then the owner, with seconds between. Providers wait for the owner.
        let metadata =
            ObjectMeta { finalizers: Some(vec![MACHINE_FINALIZER.into()]), ..machines::metadata(scope, name) };
        let machine = machines::apply(scope, metadata, spec).await?;
        let owner = kube::Resource::controller_owner_ref(&machine, &core_resource("Machine"));
        let metadata = json!({"uid": infra_uid, "ownerReferences": [owner]});
        let owned = json!({"apiVersion": self.infra.api_version, "kind": self.infra.kind, "metadata": metadata});
        match infra_machines.patch(name, &PatchParams::apply(MANAGER), &Patch::Apply(owned)).await {
            // Cluster API was first.
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }
}

async fn contents(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<Vec<Vec<u8>>, Error> {
    let mut contents = Vec::new();
    for file in &scope.etcd.spec.machine_template.files {
        contents.push(match &file.content_from {
            None => file.content.clone().unwrap_or_default().into_bytes(),
            Some(source) => {
                let (name, key) = (&source.secret.name, &source.secret.key);
                let content = secrets.get(name).await?.and_then(|secret| secrets::bytes(secret, key));
                let missing = || {
                    halted(
                        Reason::BootstrapDataInvalid,
                        format!("file {:?} needs key {key:?} of Secret {name}, which does not exist", file.path),
                    )
                };
                content.ok_or_else(missing)?.to_vec()
            }
        });
    }
    Ok(contents)
}
