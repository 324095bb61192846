//! How the manager shows a machine who it is.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use rustls::ClientConfig;
use tokio::time::Instant;

use crate::{
    domain::with_causes,
    pki::{Authority, Profile},
    protocol::tls,
    sync::lock,
};

/// A certificate lasts this long for the sake of wrong clocks.
const VALIDITY: SignedDuration = SignedDuration::from_hours(24);
/// Streams that open together share one, which saves making it and keeping it for each.
const SHARED_FOR: Duration = Duration::from_secs(10);

pub struct Pass {
    pub control_ca: Arc<Authority>,
    last: Mutex<Option<(Instant, Arc<ClientConfig>)>>,
}

impl Pass {
    pub fn new(control_ca: &Arc<Authority>) -> Arc<Self> {
        Arc::new(Self { control_ca: control_ca.clone(), last: Mutex::default() })
    }

    pub(super) fn tls(&self) -> Result<Arc<ClientConfig>, String> {
        let mut last = lock(&self.last);
        if let Some((_, config)) = last.as_ref().filter(|(made, _)| made.elapsed() < SHARED_FOR) {
            return Ok(config.clone());
        }
        let pair = self.control_ca.issue(&Profile::client("capi-etcd-manager", VALIDITY), Timestamp::now());
        let pair = pair.map_err(|error| with_causes(&error))?;
        let config = tls::manager_config(&pair.certificate, pair.key.expose()).map_err(|error| with_causes(&error))?;
        Ok(last.insert((Instant::now(), Arc::new(config))).1.clone())
    }
}
