//! Figures for docs/performance.md. They fail only if they cannot measure, never for being slow.
//!
//! Bring the lab up with `LAB_PROFILE=release` for them, on an idle host.

pub mod failover;
pub mod proxy;
