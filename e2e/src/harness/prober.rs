//! Reads from a workload cluster's API server at a steady rate, whether or not it answers.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use tokio::{
    task::JoinHandle,
    time::{interval, timeout},
};

use super::{Store, blocking::RUNTIME, runner::locked};

/// An API server has separate connections to etcd for each kind, so one kind would try just one member.
const KINDS: [(&str, &[&str]); 4] = [
    ("", &["ConfigMap", "Secret", "Pod", "PodTemplate", "Service", "ServiceAccount", "LimitRange", "ResourceQuota"]),
    ("apps", &["Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ControllerRevision"]),
    ("batch", &["Job", "CronJob"]),
    ("rbac.authorization.k8s.io", &["Role", "RoleBinding"]),
];

#[derive(Clone, Copy)]
pub struct Request {
    pub sent: Instant,
    pub took: Duration,
    pub failed: bool,
}

/// Stops when it is dropped.
pub struct Prober {
    ended: Arc<Mutex<Vec<Request>>>,
    task: JoinHandle<()>,
}

impl Prober {
    pub const INTERVAL: Duration = Duration::from_millis(250);
    pub const TIMEOUT: Duration = Duration::from_secs(2);

    pub fn start(store: Store) -> Result<Self> {
        let client = store.workload_client()?;
        let kinds = KINDS.iter().flat_map(|(group, kinds)| kinds.iter().map(|k| GroupVersionKind::gvk(group, "v1", k)));
        let api = |kind| Api::namespaced_with(client.clone(), "default", &ApiResource::from_gvk(&kind));
        let apis: Vec<Api<DynamicObject>> = kinds.map(api).collect();
        let ended = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&ended);
        let task = RUNTIME.spawn(async move {
            let mut ticks = interval(Self::INTERVAL);
            for api in apis.into_iter().cycle() {
                ticks.tick().await;
                let sink = Arc::clone(&sink);
                tokio::spawn(async move {
                    let sent = Instant::now();
                    // It takes a read from etcd to say that there is no such object.
                    let failed = !matches!(timeout(Self::TIMEOUT, api.get_opt("probe")).await, Ok(Ok(_)));
                    locked(&sink).push(Request { sent, took: sent.elapsed(), failed });
                });
            }
        });
        Ok(Self { ended, task })
    }

    /// The requests that have ended and were sent from `start` on, oldest first.
    pub fn since(&self, start: Instant) -> Vec<Request> {
        let mut requests: Vec<_> = locked(&self.ended).iter().filter(|r| r.sent >= start).copied().collect();
        requests.sort_by_key(|request| request.sent);
        requests
    }

    /// For how long the requests sent from `start` on have all succeeded.
    pub fn calm(&self, start: Instant) -> Duration {
        let requests = self.since(start);
        let from = requests.iter().rfind(|request| request.failed).map_or(start, |request| request.sent);
        requests.last().map_or(Duration::ZERO, |request| request.sent - from)
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.task.abort();
    }
}
