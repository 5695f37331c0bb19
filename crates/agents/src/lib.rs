//! All that is peculiar to each agent, behind [`Agent`].
//!
//! - `profiled/` has the agents that a TOML profile describes. **A new agent usually goes there.**
//! - `known/` has a folder for each coding agent that takes code of its own.
//! - `generic/` has what takes an agent's place under `runpen exec`, `shell` and `attach`.
//! - `clouds/` has Bedrock, Vertex AI and Azure, which any agent may call.
//! - `instructions/` finds what any agent would read as instructions, wherever it lies.
//! - `agent.rs` and `profile.rs` say what an agent must provide, in code and in data.
//! - `setup/` has [`AgentSetup`], an agent's answer to how it is started, and the means to build one.
//!
//! This crate reads the user's settings, writes nothing but a renewed login, and knows no box,
//! proxy or store.

mod agent;
mod arguments;
mod clouds;
mod context;
mod endpoints;
mod forking;
mod generic;
mod install;
mod instructions;
mod keychain;
mod known;
mod login;
mod managed;
mod mcp;
mod normalise;
mod profile;
mod profiled;
mod providers;
mod quoting;
mod settings;
mod setup;

use std::ffi::OsString;

pub use self::agent::{
    AUXILIARY_THREAD, Agent, HeaderLookup, Instructions, MAIN_THREAD, ModelTraffic,
    SUBAGENT_THREAD, ShellTool, Startup, is_agents_note,
};
pub use self::arguments::script_in;
pub use self::clouds::{Cloud, CloudAccount, CredentialSource, is_cloud_host};
pub use self::context::{Placement, SetupContext};
pub use self::endpoints::{Endpoint, endpoint};
pub use self::forking::Forking;
pub use self::generic::{ATTACHED, EXEC, SHELL, as_seen_in};
pub use self::install::{Edit, Install};
pub use self::instructions::{
    HIDDEN_IN_EACH_FOLDER, IN_EACH_FOLDER, OUTSIDE_HOME, Voucher, carry_instructions, imports_in,
    place_in_home,
};
pub use self::known::{KNOWN, by_path, by_program, catalogue_file, managed_file_for_box};
pub use self::login::{Expiry, LoginSpec, LoginStorage, unsign_identity, with_claims_of};
pub use self::mcp::McpServer;
pub use self::normalise::{Normaliser, NormaliserRule};
pub use self::profile::{AgentKind, Profile, UrlPattern, UserSettings};
pub use self::profiled::{ProfileError, Profiles, Provenance, from_record, shipped};
pub use self::providers::{is_provider_variable, provider_urls};
pub use self::settings::{parse_file, parse_settings};
pub use self::setup::{
    AgentSetup, ClientCertificateFiles, ConfiguredProvider, HomeFile, KeyCommand, PersistentDir,
    ProviderKey, ReplayNeeds, SharedEntries, WriteBack,
};

/// The agent, known or generic, that the store calls `name`.
pub fn by_name(name: &str) -> Option<&'static dyn Agent> {
    KNOWN.into_iter().chain([EXEC, SHELL, ATTACHED]).find(|agent| agent.name() == name)
}

/// How to start `agent` with the user's `args`, and what of the user's goes with it into a box.
pub fn set_up(agent: &dyn Agent, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
    let mut setup = agent.set_up(context, args);
    if agent.is_interactive(args) {
        setup.add_desktop_notices(context);
    }
    setup
}
