//! `runpen shell`: the user at their own shell. A shell calls no model, so it gets no API key.

use std::ffi::OsString;

use runpen_dialect::ToolCall;

use crate::agent::{Agent, Instructions, ModelTraffic, ShellTool, Startup};
use crate::{AgentKind, AgentSetup, Profile, SetupContext};

pub(super) struct UserShell;

static PROFILE: Profile = Profile::new("shell", AgentKind::UserShell);

impl Agent for UserShell {
    fn profile(&self) -> &Profile {
        &PROFILE
    }
}

impl Startup for UserShell {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        AgentSetup {
            args: args.to_vec(),
            shell: Some(context.program.into()),
            ..AgentSetup::default()
        }
    }

    fn headless_args(&self, prompt: &str) -> Vec<String> {
        vec!["-c".into(), prompt.into()]
    }

    fn is_interactive(&self, args: &[OsString]) -> bool {
        args.is_empty()
    }
}

impl ShellTool for UserShell {}

impl Instructions for UserShell {}

impl ModelTraffic for UserShell {
    fn shell_command<'a>(&self, _: &'a ToolCall) -> Option<&'a str> {
        None
    }
}
