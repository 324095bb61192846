//! Real connections, to members that are listeners on loopback.

use std::{net::SocketAddr, os::fd::AsFd, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::Instant,
};

use super::{PATIENCE, address, paths, roster, soon, until};
use crate::agent::proxy::{
    commands::describe,
    forward::{HOLD_TIMEOUT, keep_forwarding, resume},
    pool::Pool,
    probe::{keep_probing, probe},
    store::Store,
    succession::{discard_later, pack, unpack},
};

const NEAR: Duration = Duration::from_micros(100);
const FAR: Duration = Duration::from_millis(10);

/// Listeners for members 2 and 3, on one port.
async fn listeners() -> (TcpListener, TcpListener, u16) {
    let first = TcpListener::bind((address(2), 0)).await.unwrap();
    let port = first.local_addr().unwrap().port();
    (first, TcpListener::bind((address(3), port)).await.unwrap(), port)
}

async fn proxy(pool: &Pool, port: u16) -> SocketAddr {
    let listener = TcpListener::bind((address(1), 0)).await.unwrap();
    let proxy = listener.local_addr().unwrap();
    tokio::spawn(keep_forwarding(listener, pool.clone(), port));
    proxy
}

/// Both ends of a connection that is known to carry bytes.
pub async fn connect(proxy: SocketAddr, member: &TcpListener) -> (TcpStream, TcpStream) {
    let mut client = TcpStream::connect(proxy).await.unwrap();
    client.write_u8(1).await.unwrap();
    let (mut served, _) = soon(member.accept()).await.unwrap();
    assert_eq!(soon(served.read_u8()).await.unwrap(), 1);
    (client, served)
}

async fn answer_probes(listener: &TcpListener, answer: &str) {
    loop {
        let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while stream.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
        if !head.is_empty() {
            assert!(head.starts_with("GET /readyz HTTP/1.1\r\n"), "{head}");
            let _ = stream.write_all(answer.as_bytes()).await;
        }
    }
}

#[tokio::test]
async fn a_connection_waits_for_a_member_and_loses_no_byte_after_a_half_close() {
    let (member, _other, port) = listeners().await;
    let pool = Pool::new(roster(1, &[]));
    let mut client = TcpStream::connect(proxy(&pool, port).await).await.unwrap();
    // More than the sockets hold, so that the proxy has to keep some.
    let request: Vec<u8> = (0..16_000_000u32).map(|index| (index % 251) as u8).collect();
    let ask = async {
        client.write_all(&request).await.unwrap();
        client.shutdown().await.unwrap();
        let mut answer = Vec::new();
        client.read_to_end(&mut answer).await.unwrap();
        answer
    };
    let echo = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        pool.follow(roster(2, &[2]));
        pool.passed(address(2), NEAR);
        let (mut served, mut bytes) = (member.accept().await.unwrap().0, Vec::new());
        tokio::time::sleep(Duration::from_millis(50)).await;
        served.read_to_end(&mut bytes).await.unwrap();
        served.write_all(&bytes).await.unwrap();
    };
    let (answer, ()) = soon(async { tokio::join!(ask, echo) }).await;
    assert!(answer == request);
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_not_held_for_ever() {
    let (_member, _other, port) = listeners().await;
    // A paused clock leaps to the next timer while sockets are still busy, so one is kept close.
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    let began = Instant::now();
    let mut client = TcpStream::connect(proxy(&Pool::new(roster(1, &[])), port).await).await.unwrap();
    assert!(soon(client.read_u8()).await.is_err());
    assert!(began.elapsed() >= HOLD_TIMEOUT);
}

#[tokio::test]
async fn a_refused_connection_moves_on_to_the_next_member() {
    let (_other, far, port) = listeners().await;
    let pool = Pool::new(roster(1, &[3, 4]));
    pool.passed(address(4), NEAR);
    pool.passed(address(3), FAR);
    connect(proxy(&pool, port).await, &far).await;
}

#[tokio::test]
async fn the_clients_of_a_frozen_member_are_cut_and_come_back_to_another() {
    let ((first, second, port), (first_health, second_health, health_port)) = (listeners().await, listeners().await);
    let pool = Pool::new(roster(1, &[2, 3]));
    let proxy = proxy(&pool, port).await;
    tokio::spawn(keep_probing(pool.clone(), health_port));
    let (mut client, _served) = tokio::select! {
        () = answer_probes(&first_health, "HTTP/1.0 200 OK\r\n\r\nok\n") => unreachable!(),
        ends = connect(proxy, &first) => ends,
    };
    // The first member's kernel still takes connections, but nothing answers.
    tokio::spawn(async move { answer_probes(&second_health, "HTTP/1.1 200 OK\r\n\r\n").await });
    assert!(soon(client.read_u8()).await.is_err());
    connect(proxy, &second).await;
}

#[tokio::test]
async fn draining_ends_once_both_ends_are_closed() {
    let (member, _other, port) = listeners().await;
    let pool = Pool::new(roster(1, &[2]));
    pool.passed(address(2), NEAR);
    let (mut client, mut served) = connect(proxy(&pool, port).await, &member).await;
    pool.follow(roster(2, &[3]));
    assert!(pool.subscribe().borrow().report().draining);
    until(&pool, |report| !report.draining).await;
    assert!(soon(client.read_u8()).await.is_err());
    assert!(soon(served.read_u8()).await.is_err());
}

#[tokio::test]
async fn only_status_200_is_ready() {
    for answer in ["HTTP/1.0 503 Service Unavailable\r\n\r\n200", "SSH-2.0 200", ""] {
        let (health, _other, port) = listeners().await;
        tokio::spawn(async move { answer_probes(&health, answer).await });
        assert!(probe((address(2), port).into()).await.is_err(), "{answer}");
    }
}

#[tokio::test]
async fn the_list_of_members_says_which_is_not_ready() {
    let (_member, _other, port) = listeners().await;
    let folder = tempfile::tempdir().unwrap();
    let text = describe(&Store::open(paths(&folder), roster(7, &[4])), port).await;
    assert!(text.starts_with("Roster 7\nm4  127.0.0.4        not ready: "), "{text}");
}

pub async fn serving() -> (TcpListener, Pool, SocketAddr) {
    let ((member, _, port), pool) = (listeners().await, Pool::new(roster(1, &[2])));
    pool.passed(address(2), NEAR);
    let proxy = proxy(&pool, port).await;
    (member, pool, proxy)
}

#[tokio::test]
async fn the_next_build_takes_over_every_connection_and_loses_no_byte_of_one_that_is_behind() {
    let (member, old, proxy) = serving().await;
    let mut idle = Vec::new();
    // More than one message holds.
    for _ in 0..130 {
        idle.push(connect(proxy, &member).await);
    }
    let (mut client, mut served) = connect(proxy, &member).await;
    let request: Vec<u8> = (0..16_000_000u32).map(|index| (index % 251) as u8).collect();
    let mut received = vec![0; request.len()];
    let (begun, has_begun) = tokio::sync::oneshot::channel();
    let read = async {
        let (first, rest) = received.split_at_mut(1_000_000);
        served.read_exact(first).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        begun.send(()).unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        served.read_exact(rest).await.unwrap();
    };
    let update = async {
        has_begun.await.unwrap();
        let (parcel, new) = (pack(&old.hand_on(PATIENCE).await).unwrap(), Pool::new(roster(1, &[2])));
        unpack(parcel.as_fd()).into_iter().for_each(|connection| resume(connection, new.clone()).unwrap());
    };
    soon(async { tokio::join!(client.write_all(&request), read, update) }).await.0.unwrap();
    assert!(received == request);
    for (number, (client, served)) in (0..).zip(&mut idle) {
        served.write_u8(number).await.unwrap();
        assert_eq!(soon(client.read_u8()).await.unwrap(), number);
    }
}

#[tokio::test]
async fn a_connection_that_the_next_build_does_not_take_is_closed() {
    let (member, old, proxy) = serving().await;
    let (mut client, _served) = connect(proxy, &member).await;
    let parcel = pack(&old.hand_on(PATIENCE).await).unwrap();
    discard_later(&parcel).unwrap();
    assert!(soon(client.read_u8()).await.is_err());
}
