//! Stopping all writes to the source, and allowing them again.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client};

use super::stores;
use crate::{
    agent::{
        Agent, Error,
        etcd::{READ_TIMEOUT, within},
    },
    domain::MemberId,
    protocol::{Alarm, Copying},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const LIFT_INTERVAL: Duration = Duration::from_secs(2);

async fn set(source: &mut Client, action: AlarmAction, fence: MemberId) -> Result<(), Error> {
    let mut options = AlarmOptions::new();
    options.with_member(fence.0);
    within(TIMEOUT, source.alarm(action, AlarmType::Corrupt, Some(options))).await.map(drop)
}

pub async fn raise(source: &mut Client, fence: MemberId) -> Result<(), Error> {
    set(source, AlarmAction::Activate, fence).await
}

/// Only once its copy can never be opened.
pub async fn lift(source: &mut Client, fence: MemberId) -> Result<(), Error> {
    set(source, AlarmAction::Deactivate, fence).await
}

/// A copier that was frozen may raise its fence long after another has abandoned its copy.
pub async fn keep_lifting(agent: &Agent, Copying { key, stale_fences: stale, .. }: &Copying) {
    while let Some(desired) = agent.desired().filter(|_| !stale.is_empty()) {
        let look = async {
            let mut source = stores::source(&desired).await?;
            let status = within(READ_TIMEOUT, source.status()).await?;
            for alarm in status.errors().iter().flat_map(|text| Alarm::parse(text)) {
                if stale.contains(&alarm.member) {
                    lift(&mut source, alarm.member).await?;
                }
            }
            agent.report.send_if_modified(|report| report.unfenced_for.replace(key.clone()) != report.unfenced_for);
            Ok::<_, Error>(())
        };
        if let Err(error) = look.await {
            tracing::debug!(%error, "cannot look for stale fences");
        }
        tokio::time::sleep(LIFT_INTERVAL).await;
    }
}
