//! The continuous backup: every change, in segments beside the snapshots. Each epoch has a log, in a subfolder.

mod archive;
mod index;
mod point;
mod sealing;
mod shipper;
mod sightings;
mod spans;
#[cfg(test)]
mod tests;

pub use index::{Log, Segment, name_of};
pub use point::{Wanted, last_point, resolve};
pub use sealing::{fetch, unseal};
pub(in crate::agent) use shipper::keep_shipping;
