//! `runpen exec`: any program. Every model call is a step, and every shell that the program starts
//! is a command.
//!
//! The program may start Claude Code, as the Agent SDK does. That one's shells and requests are
//! recognised one by one, and read as under `runpen claude`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use runpen_dialect::{Conversation, ToolResult};
use runpen_files::OsText;
use runpen_guest::protocol::ShellCall;
use runpen_shell::InjectionPoint;
use serde_json::Value;

use crate::agent::{
    Agent, HeaderLookup, Instructions, MAIN_THREAD, ModelTraffic, ShellTool, Startup,
    script_or_arguments,
};
use crate::known::{Claude, ENTRYPOINT_VARIABLE};
use crate::profile::UrlPattern::{PathContains, PathEndsWith, UnderHost};
use crate::providers::PROVIDERS;
use crate::{AgentKind, AgentSetup, Profile, SetupContext, clouds};

/// The start of Claude Code's `user-agent` header.
const CLAUDE_USER_AGENT: &str = "claude-cli/";

#[derive(PartialEq)]
pub(super) enum Program {
    Any,
    /// A program whose record shows that it has started Claude Code.
    WithClaude,
}

static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let mut auxiliary_urls = vec![
        PathContains("/v1/models"),
        PathContains("/v1beta/models"),
        PathEndsWith("/count_tokens"),
    ];
    auxiliary_urls.extend(Claude.profile().auxiliary_urls.iter().map(|pattern| match *pattern {
        PathContains(path_contains) => UnderHost { host: "api.anthropic.com", path_contains },
        other => other,
    }));
    Profile { auxiliary_urls: auxiliary_urls.leak(), ..Profile::new("exec", AgentKind::Program) }
});

static PROFILE_WITH_CLAUDE: LazyLock<Profile> = LazyLock::new(|| {
    let Profile { normalisers, stop_status, forking, .. } = *Claude.profile();
    // The arguments are the program's, so no model can be named among them.
    let forking = forking.map(|forking| crate::Forking { takes_model: false, ..forking });
    Profile { normalisers, stop_status, forking, ..*PROFILE }
});

/// How to read a run of `agent` whose model requests had these `user-agent` headers.
pub fn as_seen_in(
    agent: &'static dyn Agent,
    mut user_agents: impl Iterator<Item = impl AsRef<str>>,
) -> &'static dyn Agent {
    let has_claude = agent.kind() == AgentKind::Program
        && user_agents.any(|name| name.as_ref().starts_with(CLAUDE_USER_AGENT));
    if has_claude { &Program::WithClaude } else { agent }
}

/// Whether a shell's `script` is Claude Code's wrapper around a command.
fn is_claudes_wrapper(script: &[u8]) -> bool {
    Claude.command_in(&["-c".into(), OsText::from_bytes(script)]).is_some()
}

impl Agent for Program {
    fn profile(&self) -> &Profile {
        match self {
            Self::Any => &PROFILE,
            Self::WithClaude => &PROFILE_WITH_CLAUDE,
        }
    }
}

impl Startup for Program {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let mut setup = AgentSetup { args: args.to_vec(), ..AgentSetup::default() };
        for provider in PROVIDERS {
            provider.pass_on(context, &mut setup);
        }
        clouds::program::add_clouds(context, &mut setup);
        setup.offer_shims(context);
        setup.cover_shells(context);
        // If Claude Code has started runpen itself, the program must not be taken for a part of it.
        if context.has_variable(ENTRYPOINT_VARIABLE) {
            setup.overrides.insert(ENTRYPOINT_VARIABLE.into(), OsString::new());
        }
        setup
    }
}

impl ShellTool for Program {
    fn command_in(&self, shell_args: &[OsText]) -> Option<OsText> {
        Claude.command_in(shell_args).or_else(|| Some(script_or_arguments(shell_args)))
    }

    fn is_housekeeping(&self, call: &ShellCall) -> bool {
        call.variables.iter().any(|name| name == ENTRYPOINT_VARIABLE)
            && Claude.command_in(&call.args).is_none()
    }

    fn with_command(&self, script: &[u8], command: &str) -> Vec<u8> {
        Claude.with_command(script, command)
    }

    fn injection_point(&self, script: &[u8]) -> InjectionPoint {
        if is_claudes_wrapper(script) {
            Claude.injection_point(script)
        } else {
            InjectionPoint::Start(0)
        }
    }
}

impl Instructions for Program {}

impl ModelTraffic for Program {
    fn thread_of(&self, header: HeaderLookup<'_>, conversation: &Conversation) -> String {
        if header("user-agent").is_some_and(|name| name.starts_with(CLAUDE_USER_AGENT)) {
            return Claude.thread_of(header, conversation);
        }
        MAIN_THREAD.into()
    }

    fn was_refused(&self, result: &ToolResult) -> bool {
        *self == Self::WithClaude && Claude.was_refused(result)
    }

    fn warm_up(&self, history: &Conversation, directory: Option<&Path>) -> Vec<(String, Value)> {
        match self {
            Self::Any => Vec::new(),
            Self::WithClaude => Claude.warm_up(history, directory),
        }
    }
}
