//! Connections to etcd, and what can be read over them.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, GetOptions, Identity, ResponseHeader, TlsOptions, Txn,
    TxnOp,
};
use tokio::time::timeout;

use super::{Error, files, identity::leaf_file};
use crate::{
    domain::{ClusterId, EtcdVersion, MemberId, Minor, Redacted, peer_name, peer_url, ports, with_causes},
    protocol::{Alarm, COMPACTION_KEY, Credentials, Desired, EtcdStatus, Leaf, Login, Member, View},
};

/// Longer than an election, so that one does not show as a failure.
pub const READ_TIMEOUT: Duration = Duration::from_secs(3);
const DATABASE_KEY: &str = "/capi-etcd/database";

pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T, Error> {
    let result = timeout(limit, call).await;
    result.map_err(|_| Error::Etcd(format!("no answer in {} s", limit.as_secs())))?.map_err(error)
}

pub fn error(error: etcd_client::Error) -> Error {
    Error::Etcd(match error {
        etcd_client::Error::GRpcStatus(status) => match std::error::Error::source(&status) {
            Some(source) => with_causes(source),
            None => status.message().to_owned(),
        },
        other => with_causes(&other),
    })
}

fn key_pair(credentials: &Credentials, leaf: Leaf) -> Result<(String, String), Error> {
    let certificate = credentials.leaves.get(&leaf).cloned().unwrap_or_default();
    Ok((certificate, files::read(leaf_file(leaf, "key"))?.unwrap_or_default()))
}

pub async fn connect(url: &str, credentials: &Credentials) -> Result<Client, Error> {
    connect_with(url, TlsOptions::new(), credentials).await
}

async fn connect_with(url: &str, tls: TlsOptions, credentials: &Credentials) -> Result<Client, Error> {
    let (certificate, key) = key_pair(credentials, Leaf::Admin)?;
    log_in(url, tls, &Login { cas: credentials.main_cas.clone(), certificate, key: Redacted::new(key) }).await
}

pub async fn log_in(url: &str, tls: TlsOptions, Login { cas, certificate, key }: &Login) -> Result<Client, Error> {
    let tls = tls.ca_certificate(Certificate::from_pem(cas)).identity(Identity::from_pem(certificate, key.expose()));
    let options = ConnectOptions::new().with_tls(tls).with_connect_timeout(READ_TIMEOUT);
    within(READ_TIMEOUT, Client::connect([url], Some(options))).await
}

/// For the stores of shards, and for stacked members.
pub fn gateway_login(desired: &Desired) -> Result<Login, Error> {
    Ok(Login {
        cas: desired.credentials.main_cas.clone(),
        certificate: desired.shards.client_certificate.clone(),
        key: Redacted::new(files::read(leaf_file(Leaf::PeerClient, "key"))?.unwrap_or_default()),
    })
}

/// A shard's certificate has the name of loopback, but not its address.
pub async fn connect_locally(credentials: &Credentials) -> Result<Client, Error> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, ports::CLIENT));
    connect_with(&format!("https://{address}"), TlsOptions::new().domain_name("localhost"), credentials).await
}

/// A linearizable read, which only a voter in touch with a quorum can serve.
pub async fn read(client: &mut Client) -> Result<ResponseHeader, Error> {
    read_compaction_key(client).await.map(|(header, _)| header)
}

/// Also returns whether the key exists.
async fn read_compaction_key(client: &mut Client) -> Result<(ResponseHeader, bool), Error> {
    let call = async {
        let options = || Some(GetOptions::new().with_count_only());
        match client.get(COMPACTION_KEY, options()).await {
            // A change of leader fails the reads in flight, and says nothing about this member.
            Err(etcd_client::Error::GRpcStatus(status)) if status.message().contains("leader changed") => {
                client.get(COMPACTION_KEY, options()).await
            }
            result => result,
        }
    };
    let mut answer = within(READ_TIMEOUT, call).await?;
    let header = answer.take_header().ok_or_else(|| Error::Etcd("an answer has no header".into()))?;
    Ok((header, answer.count() > 0))
}

/// The client's member list is not linearizable by itself: call [`read`] first.
pub async fn members(client: &mut Client) -> Result<Vec<Member>, Error> {
    Ok(named_members(client).await?.into_iter().map(|(member, _)| member).collect())
}

pub async fn named_members(client: &mut Client) -> Result<Vec<(Member, String)>, Error> {
    let list = within(READ_TIMEOUT, client.member_list()).await?;
    let mut members = Vec::new();
    for member in list.members() {
        let (id, peer_url) = (MemberId(member.id()), member.peer_urls().join(","));
        members.push((Member { id, peer_url, learner: member.is_learner() }, member.name().to_owned()));
    }
    members.sort_by_key(|(member, _)| member.id);
    Ok(members)
}

/// This machine's member, on both its ports.
pub struct Local {
    pub credentials: Credentials,
    /// As of the last status. kine has none.
    pub applied_index: Option<u64>,
    pub is_leaderless: bool,
    client: Client,
    peer: reqwest::Client,
    peer_url: String,
}

impl Local {
    pub async fn connect(machine: &str, credentials: &Credentials) -> Result<Self, Error> {
        let (certificate, key) = key_pair(credentials, Leaf::PeerClient)?;
        let peer = || {
            reqwest::Client::builder()
                .tls_certs_only(reqwest::Certificate::from_pem_bundle(credentials.peer_cas.as_bytes())?)
                .identity(reqwest::Identity::from_pem(format!("{certificate}{key}").as_bytes())?)
                .resolve(&peer_name(machine), (Ipv4Addr::LOCALHOST, ports::PEER).into())
                .no_proxy()
                // The peer port offers HTTP/2, and then takes it for gRPC.
                .http1_only()
                .timeout(READ_TIMEOUT)
                .build()
        };
        Ok(Self {
            peer: peer().map_err(|error| Error::Etcd(with_causes(&error)))?,
            client: connect_locally(credentials).await?,
            credentials: credentials.clone(),
            applied_index: None,
            is_leaderless: false,
            peer_url: peer_url(machine),
        })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn read(&mut self) -> Result<ResponseHeader, Error> {
        read(&mut self.client).await
    }

    /// The ID that tells kine's database from any other. The first to look makes it.
    pub async fn database_id(&mut self) -> Result<String, Error> {
        loop {
            if let Some(found) = within(READ_TIMEOUT, self.client.get(DATABASE_KEY, None)).await?.kvs().first() {
                return Ok(String::from_utf8_lossy(found.value()).chars().take(64).collect());
            }
            let mut id = [0; 8];
            aws_lc_rs::rand::fill(&mut id).map_err(|_| Error::Etcd("the system gives no random numbers".into()))?;
            let create = Txn::new()
                .when([Compare::mod_revision(DATABASE_KEY, CompareOp::Equal, 0)])
                .and_then([TxnOp::put(DATABASE_KEY, hex::encode(id), None)]);
            within(READ_TIMEOUT, self.client.txn(create)).await?;
        }
    }

    pub async fn status(&mut self) -> Result<EtcdStatus, Error> {
        // The read comes first, so that the rest is no older than the moment of proven quorum.
        let quorum = read_compaction_key(&mut self.client).await;
        let status = within(READ_TIMEOUT, self.client.status()).await?;
        let header = status.header().ok_or_else(|| Error::Etcd("its status has no header".into()))?;
        (self.applied_index, self.is_leaderless) = (Some(status.raft_applied_index()), status.leader() == 0);
        let mut view = None;
        if let Ok((read, has_compaction_key)) = quorum {
            let (cluster_version, downgrading) = self.versions().await.unzip();
            let mut alarms: Vec<_> = status.errors().iter().filter_map(|text| Alarm::parse(text)).collect();
            alarms.sort();
            view = Some(View {
                index: status.raft_applied_index(),
                revision: read.revision(),
                leader: MemberId(status.leader()),
                members: members(&mut self.client).await?,
                alarms,
                cluster_version,
                downgrading: downgrading.unwrap_or_default(),
                has_compaction_key,
            });
        }
        Ok(EtcdStatus {
            cluster: ClusterId(header.cluster_id()),
            member: MemberId(header.member_id()),
            version: status.version().parse().map_err(|error| Error::Etcd(format!("{error}")))?,
            storage: minor_of(status.storage_version()),
            db_bytes: status.db_size().unsigned_abs(),
            db_used_bytes: status.raft_used_db_size().unsigned_abs(),
            view,
        })
    }

    /// The cluster version, and whether a downgrade is enabled. Only on the peer port does 3.5 tell.
    async fn versions(&self) -> Option<(Minor, bool)> {
        let get = async |path| {
            let response = self.peer.get(format!("{}{path}", self.peer_url)).send().await.ok()?;
            serde_json::from_slice::<serde_json::Value>(&response.bytes().await.ok()?).ok()
        };
        let version = minor_of(get("/version").await?["etcdcluster"].as_str()?)?;
        // A new store says 3.0 until its leader has heard from every member.
        (version >= Minor(5)).then_some((version, get("/downgrade/enabled").await?.as_bool()?))
    }
}

fn minor_of(version: &str) -> Option<Minor> {
    version.parse::<EtcdVersion>().ok().map(|version| version.minor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::AlarmKind;

    #[test]
    fn alarms_are_read_with_and_without_a_member() {
        let alarm = |member, kind| Some(Alarm { member: MemberId(member), kind });
        assert_eq!(Alarm::parse("memberID:18446744073709551615  alarm:NOSPACE "), alarm(u64::MAX, AlarmKind::NoSpace));
        assert_eq!(Alarm::parse("alarm:CORRUPT"), alarm(0, AlarmKind::Corrupt));
        assert_eq!(Alarm::parse("etcdserver: no leader"), None);
    }
}
