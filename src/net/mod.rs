//! Sockets and plain HTTP, for the manager, the agent, the proxy and the gateway.

mod socket;

pub use socket::{everywhere, listen};
