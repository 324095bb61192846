//! Sockets and plain HTTP, for the manager, the agent, the proxy and the gateway.

#[cfg(feature = "agent")]
pub mod http;
#[cfg(feature = "agent")]
pub mod listener;
mod socket;

pub use socket::{everywhere, listen};
