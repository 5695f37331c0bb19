//! `runpen attach`: an agent that runpen did not start. It may be any agent, so each request is
//! read in the way of the agent that sent it.

use std::ffi::OsString;
use std::sync::LazyLock;

use runpen_dialect::{Conversation, ToolCall};
use runpen_files::OsText;

use super::program::Program;
use crate::agent::{Agent, HeaderLookup, Instructions, ModelTraffic, ShellTool, Startup};
use crate::known::KNOWN;
use crate::{AgentKind, AgentSetup, Profile, SetupContext};

pub(super) struct Attached;

/// Has the auxiliary URLs and the normalisers of every agent that may be at the other end.
static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let mut auxiliary_urls = Vec::new();
    let mut normalisers = Vec::new();
    for profile in KNOWN.into_iter().map(Agent::profile).chain([Program::Any.profile()]) {
        auxiliary_urls.extend_from_slice(profile.auxiliary_urls);
        normalisers.extend_from_slice(profile.normalisers);
    }
    Profile {
        auxiliary_urls: auxiliary_urls.leak(),
        normalisers: normalisers.leak(),
        ..Profile::new("attach", AgentKind::Attached)
    }
});

impl Agent for Attached {
    fn profile(&self) -> &Profile {
        &PROFILE
    }
}

impl Startup for Attached {
    /// Nothing is started: the setup only makes the user's API keys and providers known.
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        Program::Any.set_up(context, args)
    }

    fn headless_args(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

impl ShellTool for Attached {
    fn command_in(&self, _: &[OsText]) -> Option<OsText> {
        None
    }
}

impl Instructions for Attached {}

impl ModelTraffic for Attached {
    fn thread_of(&self, header: HeaderLookup<'_>, conversation: &Conversation) -> String {
        let user_agent = header("user-agent").unwrap_or_default().to_ascii_lowercase();
        let sender = KNOWN.into_iter().find(|agent| user_agent.starts_with(agent.name()));
        sender.unwrap_or(&Program::Any).thread_of(header, conversation)
    }

    fn code_with_commands<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        KNOWN.into_iter().find_map(|agent| agent.code_with_commands(call))
    }
}
