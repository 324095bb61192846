//! The bridge from blocking scenarios to asynchronous clients.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Result, anyhow};
use tokio::runtime::Runtime;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the host allows a few threads"));

pub fn call<T, E: Into<anyhow::Error>>(request: impl Future<Output = Result<T, E>>) -> Result<T> {
    call_within(CALL_TIMEOUT, request)
}

pub fn call_within<T, E: Into<anyhow::Error>>(
    limit: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let answer = RUNTIME.block_on(async { tokio::time::timeout(limit, request).await });
    answer.map_err(|_| anyhow!("no answer in {limit:.0?}"))?.map_err(Into::into)
}
