//! `runpen exec`: any program. Every model call is a step, and every shell that the program starts
//! is a command.

use std::ffi::OsString;

use crate::agent::{Agent, Instructions, ModelTraffic, ShellTool, Startup};
use crate::profile::UrlPattern::{PathContains, PathEndsWith};
use crate::providers::PROVIDERS;
use crate::{AgentKind, AgentSetup, Profile, SetupContext};

pub(super) struct Program;

static PROFILE: Profile = Profile {
    auxiliary_urls: &[
        PathContains("/v1/models"),
        PathContains("/v1beta/models"),
        PathEndsWith("/count_tokens"),
    ],
    ..Profile::new("exec", AgentKind::Program)
};

impl Agent for Program {
    fn profile(&self) -> &Profile {
        &PROFILE
    }
}

impl Startup for Program {
    fn set_up(&self, context: &SetupContext<'_>, args: &[OsString]) -> AgentSetup {
        let mut setup =
            AgentSetup { args: args.to_vec(), shims_on_path: true, ..AgentSetup::default() };
        for provider in PROVIDERS {
            provider.pass_on(context, &mut setup);
        }
        let preferred = [context.variable("SHELL")];
        if let Some(shim) = setup.choose_shell(context, preferred, |_| true, &["bash", "sh"]) {
            setup.overrides.insert("SHELL".into(), shim.into());
        }
        setup
    }
}

impl ShellTool for Program {}

impl Instructions for Program {}

impl ModelTraffic for Program {}
