//! Where a hold cuts a connection, and when it ends.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, sleep},
};

use super::{
    address,
    forwarding::{connect, serving},
    roster, soon,
};
use crate::{
    agent::proxy::{
        flow::Flow,
        hold::{Hold, LONGEST_LEAD_IN, PAUSE},
        pool::Pool,
    },
    protocol::LONGEST_HOLD,
};

/// The client sends something every 19 ms, so many times. Returns how many of those passed, and when the hold was on.
async fn lead_in(parts: usize) -> (usize, Duration) {
    let (hold, flows, began) = (Hold::default(), <[Flow; 2]>::default(), Instant::now());
    let ([requests, answers], mut passed) = (&flows, 0);
    let client = async {
        for _ in 0..parts {
            sleep(Duration::from_millis(19)).await;
            assert_ne!(requests.is_shut(), answers.is_shut());
            if !requests.is_shut() {
                requests.moves.fetch_add(1, Relaxed);
                passed += 1;
            }
        }
    };
    let holding = async {
        hold.begin(None).await;
        assert!(requests.is_shut() && !answers.is_shut());
        began.elapsed()
    };
    let (took, ()) = tokio::select! {
        never = hold.govern(address(2), &flows) => match never {},
        ended = async { tokio::join!(holding, client) } => ended,
    };
    (passed, took)
}

#[tokio::test(start_paused = true)]
async fn a_hold_lets_the_rest_of_a_request_pass_and_begins_at_a_pause_or_else_soon() {
    assert_eq!(lead_in(0).await, (0, PAUSE));
    assert_eq!(lead_in(1).await, (1, 2 * PAUSE));
    assert_eq!(lead_in(4).await, (4, 3 * PAUSE));
    assert_eq!(lead_in(20).await, (8, LONGEST_LEAD_IN + PAUSE));
}

#[tokio::test]
async fn a_hold_keeps_requests_back_but_not_answers_and_ends_by_itself() {
    let (member, pool, proxy) = serving().await;
    let (mut client, mut served) = connect(proxy, &member).await;
    let began = Instant::now();
    pool.hold().begin(None).await;
    client.write_u8(2).await.unwrap();
    assert_eq!(soon(served.read_u8()).await.unwrap(), 2);
    assert!(began.elapsed() >= LONGEST_HOLD);

    pool.hold().begin(None).await;
    client.write_u8(3).await.unwrap();
    served.write_u8(4).await.unwrap();
    // So that only the release can end it.
    let renewing = async {
        loop {
            pool.hold().begin(None).await;
        }
    };
    tokio::select! {
        () = renewing => {}
        answer = soon(client.read_u8()) => assert_eq!(answer.unwrap(), 4),
    }
    pool.hold().end();
    assert_eq!(pool.hold().since(address(2)), None);
    assert_eq!(soon(served.read_u8()).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_hold_for_one_member_spares_the_others_and_ends_when_it_is_back() {
    let pool = Pool::new(roster(1, &[3]));
    let is_held = |member| pool.hold().since(address(member)).is_some();
    pool.hold().begin(Some(vec![address(2)])).await;
    pool.follow(roster(2, &[3, 4]));
    assert_eq!([2, 3].map(is_held), [true, false]);
    pool.follow(roster(3, &[2, 3]));
    assert!(!is_held(2));
}
