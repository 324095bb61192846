//! A client of a workload cluster's API servers, for objects in its default namespace.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams, WatchEvent, WatchParams,
    },
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};

use super::{
    Json, Store,
    blocking::{call, call_within},
    until,
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Workload {
    client: Client,
}

impl Workload {
    /// Waits for the control plane to come up.
    pub fn of(store: Store) -> Result<Self> {
        store.control_plane_comes_up()?;
        let kubeconfig = Kubeconfig::from_yaml(&store.kubeconfig()?)?;
        let client = call(async {
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.default_retry = false;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { client })
    }

    pub fn all(&self, group: &str, kind: &str) -> Collection {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Collection { api: Api::namespaced_with(self.client.clone(), "default", &resource), resource }
    }

    pub fn record_event(&self, name: &str, message: &str) -> Result<()> {
        let about = json!({"kind": "Pod", "namespace": "default", "name": name});
        self.all("", "Event").ensure(name, json!({"involvedObject": about, "reason": "Scenario", "message": message}))
    }

    /// Waits until an Event is accepted, and returns its key in etcd.
    pub fn comes_to_record(&self, name: &str) -> Result<String> {
        until(&format!("the Event {name} is accepted"), || self.record_event(name, name))?;
        Ok(format!("/registry/events/default/{name}"))
    }

    /// Installs a namespaced custom resource of version v1 that takes any fields.
    pub fn install(&self, group: &str, kind: &str) -> Result<Collection> {
        let all = self.all(group, kind);
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": all.resource.plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let Collection { resource, .. } = self.all("apiextensions.k8s.io", "CustomResourceDefinition");
        let definitions = Collection { api: Api::all_with(self.client.clone(), &resource), resource };
        let name = format!("{}.{group}", all.resource.plural);
        until(&format!("the CRD {name} is accepted"), || definitions.ensure(&name, json!({"spec": spec})))?;
        // The first request starts the API server's cache. Until that is filled, it answers pages but refuses watches.
        until(&format!("{kind} is served"), || all.pages(1).and_then(|_| all.watch()))?;
        Ok(all)
    }
}

/// The objects of one kind.
pub struct Collection {
    api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Collection {
    pub fn create(&self, name: &str, fields: Value) -> Result<Value> {
        let object = DynamicObject::new(name, &self.resource).data(fields);
        Ok(json!(call_within(WRITE_TIMEOUT, self.api.create(&PostParams::default(), &object))?))
    }

    /// As `create`, where an earlier attempt may have got through though its answer did not.
    pub fn ensure(&self, name: &str, fields: Value) -> Result<()> {
        match self.create(name, fields) {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(s)) if s.is_already_exists()) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub fn get(&self, name: &str) -> Result<Value> {
        Ok(json!(call(self.api.get(name))?))
    }

    pub fn replace(&self, object: &Value) -> Result<()> {
        let replacement = serde_json::from_value(object.clone())?;
        call(self.api.replace(object.name(), &PostParams::default(), &replacement)).map(drop)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        call(self.api.delete(name, &DeleteParams::default())).map(drop)
    }

    /// The names on each page of a list.
    pub fn pages(&self, size: u32) -> Result<Vec<Vec<String>>> {
        let (mut pages, mut parameters) = (Vec::new(), ListParams::default().limit(size));
        loop {
            let page = call(self.api.list(&parameters))?;
            pages.push(page.items.iter().map(ResourceExt::name_any).collect());
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => parameters = parameters.continue_token(&token),
                None => return Ok(pages),
            }
        }
    }

    /// One watch from now on. Unlike an informer it never starts again, which would hide a gap.
    pub fn watch(&self) -> Result<Watch> {
        let version = call(self.api.list(&ListParams::default()))?.metadata.resource_version;
        let version = version.context("the list has no resourceVersion")?;
        Ok(Watch(call(self.api.watch(&WatchParams::default().disable_bookmarks(), &version))?.boxed()))
    }
}

pub struct Watch(BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>);

impl Watch {
    /// Checks that the next changes are these, each written as `Added NAME`.
    pub fn sees(&mut self, changes: &[&str]) -> Result<()> {
        for wanted in changes {
            let event = call(self.0.try_next()).with_context(|| format!("watching for {wanted}"))?;
            let seen = match event {
                Some(WatchEvent::Added(object)) => format!("Added {}", object.name_any()),
                Some(WatchEvent::Modified(object)) => format!("Modified {}", object.name_any()),
                Some(WatchEvent::Deleted(object)) => format!("Deleted {}", object.name_any()),
                Some(WatchEvent::Bookmark(_)) => "a bookmark".to_owned(),
                Some(WatchEvent::Error(status)) => status.to_string(),
                None => "its end".to_owned(),
            };
            if seen != *wanted {
                bail!("the watch saw {seen}, where {wanted} was due");
            }
        }
        Ok(())
    }
}
