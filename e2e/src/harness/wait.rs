//! Waiting. A probe says "not yet" with an error that holds what it saw instead.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::say;

const POLL: Duration = Duration::from_millis(200);
const CLOSE_POLL: Duration = Duration::from_millis(50);
const USUAL_SECONDS: u64 = 120;

pub fn until<T>(what: &str, probe: impl FnMut() -> Result<T>) -> Result<T> {
    within(USUAL_SECONDS, what, probe)
}

pub fn within<T>(seconds: u64, what: &str, probe: impl FnMut() -> Result<T>) -> Result<T> {
    polling(POLL, seconds, what, probe)
}

/// For a wait that is timed. The probe must be cheap, since it shares the cores with what it waits for.
pub fn closely<T>(seconds: u64, what: &str, probe: impl FnMut() -> Result<T>) -> Result<T> {
    polling(CLOSE_POLL, seconds, what, probe)
}

fn polling<T>(pause: Duration, seconds: u64, what: &str, mut probe: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match probe() {
            Ok(value) => {
                say(what);
                return Ok(value);
            }
            Err(last) if Instant::now() > deadline => {
                bail!("waited {seconds} s for \"{what}\"; last seen: {last:#}")
            }
            Err(_) => sleep(pause),
        }
    }
}

/// Fails as soon as `check` does. This is how a scenario shows that something does not happen.
pub fn stays(seconds: u64, what: &str, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        check().with_context(|| format!("\"{what}\" did not hold"))?;
        if Instant::now() > deadline {
            say(format!("for {seconds} s, {what}"));
            return Ok(());
        }
        sleep(POLL);
    }
}

/// Demands a failure that says all of `words`, so that one for another cause does not pass.
pub fn refused<T>(attempt: Result<T>, words: &[&str]) -> Result<()> {
    let Err(error) = attempt else { bail!("accepted, where a refusal with {words:?} was due") };
    // Outer layers quote the request, which may hold the words by itself.
    let answer = error.root_cause().to_string();
    ensure!(words.iter().all(|word| answer.contains(word)), "{words:?} is not in: {error:#}");
    Ok(())
}
