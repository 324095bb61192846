//! The control stream, against a manager that the test plays.

use std::{io, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{address, paths, roster, soon};
use crate::{
    agent::{
        port::{keep_answering, keep_calling},
        proxy::{control::Control, pool::Pool, store::Store},
    },
    domain::Redacted,
    protocol::{Call, CallOut, Caller, Channel, Report, Roster, ToAgent, ToManager, tls, verify_proof},
};

type Stream = Channel<TlsStream<TcpStream>>;

struct Manager {
    ca: String,
    connector: TlsConnector,
    listener: TcpListener,
}

impl Manager {
    async fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::default().signed_by(&key, &ca).unwrap();
        let config = tls::manager_config(&certificate.pem(), &key.serialize_pem()).unwrap();
        let listener = TcpListener::bind((address(1), 0)).await.unwrap();
        Self { ca: ca.pem(), connector: Arc::new(config).into(), listener }
    }

    fn roster(&self, number: u64) -> Roster {
        let call_out = CallOut { manager: self.listener.local_addr().unwrap().to_string(), store: "store".into() };
        Roster { control_cas: self.ca.clone(), call_out: Some(call_out), ..roster(number, &[2]) }
    }

    async fn pick_up(&self) -> TcpStream {
        self.pick_up_from(Caller::Proxy).await
    }

    async fn pick_up_from(&self, caller: impl Fn(std::net::IpAddr) -> Caller) -> TcpStream {
        let (mut stream, from) = soon(self.listener.accept()).await.unwrap();
        let call = soon(Call::receive(&mut stream)).await.unwrap();
        assert_eq!(call, Call { store: "store".into(), caller: caller(from.ip()) });
        stream
    }

    /// Returns the roster that the proxy holds.
    async fn greet(&self, stream: TcpStream) -> io::Result<(Stream, Roster)> {
        let stream = soon(self.connector.connect(address(1).into(), stream)).await?;
        let key = tls::key_fingerprint(&stream.get_ref().1.peer_certificates().unwrap()[0]).unwrap();
        let mut stream = Channel::new(stream);
        let ToManager::Hello(hello) = stream.receive().await.map_err(io::Error::other)? else { panic!("no hello") };
        assert!(verify_proof(&Redacted::new("token"), &key, &hello.proof.unwrap()));
        Ok((stream, hello.report.proxy.unwrap().roster))
    }
}

fn control(folder: &TempDir, roster: Roster) -> Arc<Control> {
    let pool = Pool::new(roster.clone());
    let (offers, keeping) = Store::open(paths(folder), roster).keep(pool.clone());
    tokio::spawn(keeping);
    Arc::new(Control::new(&Redacted::new("token"), pool, offers, Default::default()).unwrap())
}

async fn offer(stream: &mut Stream, roster: Roster, answers: impl Fn(&Report) -> bool) -> Report {
    stream.send(&ToAgent::Roster { roster, lingering: Vec::new() }).await.unwrap();
    loop {
        match stream.receive().await.unwrap() {
            ToManager::Report(report) if answers(&report) => return *report,
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_proxy_calls_again_after_a_hang_up_and_follows_the_manager_elsewhere() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), Manager::new().await, Manager::new().await);
    tokio::spawn(keep_calling(control(&folder, old.roster(1))));
    drop(old.pick_up().await);
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    drop(old.pick_up_from(|_| Caller::proxy_on(host.trim())).await);
    let (mut stream, held) = old.greet(old.pick_up().await).await.unwrap();
    assert_eq!(held, old.roster(1));

    stream.send(&ToAgent::Roster { roster: new.roster(2), lingering: Vec::new() }).await.unwrap();
    assert!(old.greet(new.pick_up().await).await.is_err(), "the old CA is still admitted");
    assert_eq!(new.greet(new.pick_up().await).await.unwrap().1, new.roster(2));
}

#[tokio::test]
async fn a_roster_is_reported_once_it_is_on_disk_and_refused_without_a_ca() {
    let (folder, manager) = (tempfile::tempdir().unwrap(), Manager::new().await);
    let listener = TcpListener::bind((address(1), 0)).await.unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    tokio::spawn(keep_answering(control(&folder, manager.roster(1)), listener));
    let (mut stream, _) = manager.greet(socket).await.unwrap();

    let refusal = offer(&mut stream, roster(2, &[3]), |report| report.problem.is_some()).await;
    assert_eq!(refusal.proxy.unwrap().roster, manager.roster(1));
    let taken = offer(&mut stream, manager.roster(2), |report| report.problem.is_none()).await;
    assert_eq!(taken.proxy.unwrap().roster, manager.roster(2));
    assert_eq!(Store::open(paths(&folder), manager.roster(1)).in_force(), manager.roster(2));
}
