//! Making a Cluster's stores from the templates that its class names, and keeping them so.
//! Nothing here deletes a store.

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::Value;

use super::{
    desired::Wanted,
    objects::{Objects, Slot, not_ours},
};
use crate::{
    api::{
        EtcdCluster, EtcdClusterTemplate, EtcdShard, Reason, Role,
        names::annotation::{EVENTS_TEMPLATE, STAMP, TEMPLATE},
    },
    capi::{self, Cluster, ClusterClass, contract_resource, core_resource},
    controller::{
        runtime::{
            Context,
            error::{Error, halted},
        },
        scope::main_store,
    },
    domain::sha256_hex,
};

/// Returns what there is to remark, or `None` if the Cluster's stores do not come from a class.
pub async fn stamp(context: &Context, cluster: &Cluster, main: Option<&EtcdCluster>) -> Result<Option<String>, Error> {
    // Cluster API makes the control plane once the variables are valid and its hooks have passed.
    if cluster.is_deleting() || cluster.control_plane().is_none() {
        return Ok(None);
    }
    let Some((namespace, name)) = cluster.class() else { return Ok(None) };
    let class = capi::api(&context.client, &namespace, &core_resource("ClusterClass")).get_opt(&name).await?;
    let Some(class) = class.filter(|class| class.annotations().contains_key(TEMPLATE)).map(ClusterClass) else {
        let message = format!(
            "there is no ClusterClass {name} with the annotation {TEMPLATE} in namespace {namespace}, so the stores stay as they are"
        );
        let was_stamped = main.is_some_and(|main| main.annotations().contains_key(STAMP));
        return if was_stamped { Err(halted(Reason::TemplateNotNamed, message)) } else { Ok(None) };
    };
    let wanted = Wanted { cluster, class: &class };
    Stamper { context, objects: Objects { client: &context.client, cluster }, wanted, class_namespace: namespace }
        .stamp()
        .await
        .map(Some)
}

struct Stamper<'a> {
    context: &'a Context,
    objects: Objects<'a>,
    wanted: Wanted<'a>,
    class_namespace: String,
}

impl Stamper<'_> {
    async fn stamp(&self) -> Result<String, Error> {
        let store = self.objects.slot::<EtcdCluster>(self.wanted.store_name(Role::ControlPlane)).await?;
        let events = self.objects.slot::<EtcdCluster>(self.wanted.store_name(Role::Shard)).await?;
        let shard = self.objects.slot::<EtcdShard>(self.wanted.store_name(Role::Shard)).await?;
        if let Some(other) = self.other_main_store(&store).await? {
            return Err(not_ours("EtcdCluster", &other.name_any()));
        }
        store.found.iter().try_for_each(|found| self.objects.check_ours("EtcdCluster", found))?;
        let spec = self.store(Role::ControlPlane, TEMPLATE).await?;
        if self.wanted.has_events_store() {
            for slot in [&events, &shard] {
                slot.found.iter().try_for_each(|found| self.objects.check_ours(&slot.resource.kind, found))?;
            }
            let events_spec = self.store(Role::Shard, EVENTS_TEMPLATE).await?;
            // The shard holds the main store's gate, so it has to be there first.
            self.objects.apply(&shard, self.wanted.shard()).await?;
            self.objects.apply(&events, events_spec).await?;
            return self.objects.apply(&store, spec).await.map(|()| String::new());
        }

        self.objects.apply(&store, spec).await?;
        self.objects.delete(&shard).await?;
        let left = events.found.filter(|found| self.objects.is_ours(found)).map(|_| {
            format!(
                "EtcdCluster {} is no longer wanted, and runs on; delete it once its EtcdShard is gone",
                events.name
            )
        });
        Ok(left.unwrap_or_default())
    }

    /// Before ours is first made, one that nothing has reconciled yet counts too.
    async fn other_main_store(&self, ours: &Slot) -> Result<Option<EtcdCluster>, Error> {
        let (client, cluster) = (self.objects.client, &self.objects.cluster.0);
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        let main = match ours.found {
            Some(_) => main_store::adopted(client, &namespace, &name).await?,
            None => main_store::any(client, &namespace, &name).await?,
        };
        Ok(main.filter(|main| !main.annotations().contains_key(STAMP)))
    }

    async fn template(&self, resource: &ApiResource, name: &str) -> Result<DynamicObject, Error> {
        let (kind, namespace) = (&resource.kind, &self.class_namespace);
        // The name comes from an annotation, and may not be fit for a URL.
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        let found =
            if is_name { capi::api(&self.context.client, namespace, resource).get_opt(name).await? } else { None };
        found.ok_or_else(|| {
            halted(Reason::TemplateNotFound, format!("{kind} {name:?} does not exist in namespace {namespace}"))
        })
    }

    /// The spec of a store, from the template that the class names in `annotation`.
    async fn store(&self, role: Role, annotation: &str) -> Result<Value, Error> {
        let class = &self.wanted.class.0;
        let name = class.annotations().get(annotation).ok_or_else(|| {
            let class = class.name_any();
            halted(Reason::TemplateNotNamed, format!("ClusterClass {class} needs the annotation {annotation}"))
        })?;
        let template = self.template(&ApiResource::erase::<EtcdClusterTemplate>(&()), name).await?;
        let mut spec = self.wanted.store(role, &template.data["spec"]["template"]["spec"])?;
        let copy = self.copy_machine_template(role, &spec["machineTemplate"]["infrastructureRef"]).await?;
        spec["machineTemplate"]["infrastructureRef"]["name"] = copy.into();
        Ok(spec)
    }

    /// A store's infrastructure template is in its namespace and goes with its Cluster, so it cannot
    /// be the class's. Returns the copy's name. That follows the original's name and not its content,
    /// or a new default in the infrastructure provider would replace every machine.
    async fn copy_machine_template(&self, role: Role, reference: &Value) -> Result<String, Error> {
        let [group, kind, original] =
            ["apiGroup", "kind", "name"].map(|field| reference[field].as_str().unwrap_or_default());
        let resource = contract_resource(&self.context.client, group, kind).await?;
        let resource = resource
            .ok_or_else(|| halted(Reason::TemplateNotFound, format!("no installed provider has {kind} in {group}")))?;
        let digest = sha256_hex(format!("{}/{original}", self.class_namespace));
        let name = format!("{}-etcd-{}", self.wanted.store_name(role), &digest[..8]);
        if self.objects.api(&resource).get_metadata_opt(&name).await?.is_none() {
            let mut spec = self.template(&resource, original).await?.data["spec"].clone();
            self.wanted.fill_in(&mut spec);
            self.objects.create(&resource, &name, spec).await?;
        }
        Ok(name)
    }
}
