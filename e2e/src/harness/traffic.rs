//! As many puts and gets as a store takes, from a machine's network.
//!
//! This program runs itself in that network namespace, with [`Traffic::FLAG`].

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use capi_etcd::api::names::secret;
use etcd_client::KvClient;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::{Etcd, Identity, Store, blocking::call, lab, objects::read_secret};

const ROUND: Duration = Duration::from_secs(4);
const CONNECTIONS: usize = 8;
const CALLERS_PER_CONNECTION: usize = 4;
const GETS_PER_PUT: u32 = 3;
const VALUE_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct Traffic {
    endpoint: String,
    cas: String,
    certificate: String,
    key: String,
}

impl Traffic {
    pub const FLAG: &'static str = "--traffic";

    pub fn to(store: Store, endpoint: &str) -> Result<Self> {
        let connection = secret::connection(store.name);
        let Identity { certificate, key } = Identity::in_secret(&connection)?;
        Ok(Self { endpoint: endpoint.into(), cas: read_secret(&connection, "ca.crt")?, certificate, key })
    }

    pub fn describe() -> String {
        let callers = CONNECTIONS * CALLERS_PER_CONNECTION;
        format!(
            "{callers} callers on {CONNECTIONS} connections, {GETS_PER_PUT} gets to a put, {VALUE_BYTES} bytes each"
        )
    }

    /// Runs one round, and returns its requests a second.
    pub fn round_from(&self, machine: &str) -> Result<f64> {
        let process = fs::read_to_string(lab::folder()?.join(format!("run/machine-default_{machine}.pid")))?;
        let program = std::env::current_exe()?.display().to_string();
        let words = ["nsenter", "--target", process.trim(), "--net", &program, Self::FLAG];
        Ok(lab::host_with_input(&words, &serde_json::to_string(self)?)?.parse()?)
    }

    /// The other end of [`Self::round_from`].
    pub fn serve() -> Result<()> {
        let Self { endpoint, cas, certificate, key } = serde_json::from_reader(std::io::stdin())?;
        let identity = Identity { certificate, key };
        let mut callers = Vec::new();
        for _ in 0..CONNECTIONS {
            let mut etcd = Etcd::connect(&endpoint, &cas, &identity)?;
            // The handshake is no part of the round.
            etcd.get("any")?;
            callers.extend(std::iter::repeat_n(etcd.client.kv_client(), CALLERS_PER_CONNECTION));
        }
        let began = Instant::now();
        let rounds = callers.into_iter().enumerate().map(|(number, client)| keep_busy(client, number, began));
        let requests: u32 = call(try_join_all(rounds))?.into_iter().sum();
        println!("{}", f64::from(requests) / began.elapsed().as_secs_f64());
        Ok(())
    }
}

async fn keep_busy(mut client: KvClient, number: usize, began: Instant) -> Result<u32> {
    let (key, mut requests) = (format!("traffic/{number}"), 0);
    while began.elapsed() < ROUND {
        client.put(key.as_str(), vec![b'x'; VALUE_BYTES], None).await?;
        for _ in 0..GETS_PER_PUT {
            client.get(key.as_str(), None).await?;
        }
        requests += 1 + GETS_PER_PUT;
    }
    Ok(requests)
}
