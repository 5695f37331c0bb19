//! The host's side of the network: its own proxy settings, and the ports that a run opens on it.

pub mod box_probe;
pub mod commands_trust;
pub mod host_listener;
pub mod host_network;
pub mod port;
pub mod secret_rule;
pub mod variables;
