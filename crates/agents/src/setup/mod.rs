//! [`AgentSetup`]: what an agent needs in order to start, and the means to gather it.
//!
//! `data.rs` has the types. Each other file adds the methods that fill in one group of fields.

mod data;
mod home_files;
mod keys;
mod notices;
mod programs;
mod secrets;
mod servers;
mod shell;
mod variables;

pub use self::data::{
    AgentSetup, ClientCertificateFiles, ConfiguredProvider, HomeFile, KeyCommand, PersistentDir,
    ProviderKey, ReplayNeeds, SharedEntries, WriteBack,
};
pub(crate) use self::shell::shell_name;
pub(crate) use self::variables::is_network_variable;
