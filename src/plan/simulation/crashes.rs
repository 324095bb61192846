//! Crashing the manager after each of its writes in turn.

use super::checker::Violation;

/// Counts the manager's writes, and ends it after one of them.
#[derive(Clone, Copy)]
pub struct Crash {
    after: usize,
    writes: usize,
}

impl Crash {
    /// Notes `count` writes. If the crash falls among them, returns how many are made.
    pub fn cuts(&mut self, count: usize) -> Option<usize> {
        let made = self.after.checked_sub(self.writes).filter(|made| (1..=count).contains(made));
        self.writes += made.unwrap_or(count);
        made
    }
}

/// Runs a story with a crash after its first write, then after its second, and so on, and at last with none.
/// Returns how many writes it has.
pub fn after_each_write(mut story: impl FnMut(&mut Crash) -> Result<(), Violation>) -> Result<usize, Violation> {
    let mut after = 0;
    loop {
        after += 1;
        let mut crash = Crash { after, writes: 0 };
        let placed = |violation: Violation| Violation {
            detail: format!("with a crash after write {after}: {}", violation.detail),
            ..violation
        };
        story(&mut crash).map_err(placed)?;
        if crash.writes < after {
            return Ok(crash.writes);
        }
    }
}

/// The same, for each seed below `seeds`.
pub fn for_each_seed(
    seeds: u64,
    mut story: impl FnMut(u64, &mut Crash) -> Result<(), Violation>,
) -> Result<(), Violation> {
    (0..seeds).try_for_each(|seed| {
        let placed =
            |violation: Violation| Violation { detail: format!("seed {seed}, {}", violation.detail), ..violation };
        after_each_write(|crash| story(seed, crash)).map(drop).map_err(placed)
    })
}
