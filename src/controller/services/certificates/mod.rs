//! The CAs of a store.

pub mod authorities;
pub mod cluster_ca;
pub mod rotation;
