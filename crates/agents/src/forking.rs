//! How an agent is started for a fork.

use std::ffi::OsString;

use crate::arguments::{end_of_options, remove_options, values_of};

/// The arguments that must change for a recorded session to start afresh with a new prompt.
#[derive(Clone, Copy, Debug)]
pub struct Forking {
    /// Options and subcommands that choose a conversation or open one. Each may have a value.
    pub session_args: &'static [&'static str],
    /// What comes before a prompt that opens the agent's screen.
    pub before_interactive_prompt: &'static [&'static str],
    /// What comes before all other arguments when there is no screen.
    pub headless_start: &'static [&'static str],
    /// What comes before the prompt when there is no screen.
    pub before_headless_prompt: &'static [&'static str],
    /// Whether `--model` takes a provider's own name for a model.
    pub takes_model: bool,
}

impl Forking {
    /// An interactive session's `args`, changed to open with `prompt` and with none of
    /// `old_prompts`. `is_interactive` says whether the fork has a screen too.
    pub fn args_with_prompt(
        &self,
        args: &[OsString],
        old_prompts: &[&str],
        prompt: &str,
        is_interactive: bool,
    ) -> Vec<OsString> {
        let (start, before_prompt) = if is_interactive {
            (&[][..], self.before_interactive_prompt)
        } else {
            (self.headless_start, self.before_headless_prompt)
        };
        let mut new_args: Vec<_> = start.iter().map(OsString::from).collect();
        new_args.extend(self.without_session(args, old_prompts));
        new_args.extend(before_prompt.iter().map(OsString::from));
        new_args.push(prompt.into());
        new_args
    }

    /// An interactive session's `args`, less `old_prompts` and all that chooses a conversation.
    pub fn without_session(&self, args: &[OsString], old_prompts: &[&str]) -> Vec<OsString> {
        let mut new_args = Vec::new();
        let mut may_be_value = false;
        for arg in &args[..end_of_options(args)] {
            let text = arg.to_string_lossy();
            let name = text.split('=').next().unwrap_or_default();
            let is_session_arg = self.session_args.contains(&name);
            let is_value = may_be_value && !text.starts_with('-');
            may_be_value = is_session_arg && !text.contains('=');
            if !is_session_arg && !is_value && !old_prompts.contains(&text.trim()) {
                new_args.push(arg.clone());
            }
        }
        new_args
    }

    /// Those of any session's `args` that choose its model.
    pub fn model_options(args: &[OsString]) -> Vec<OsString> {
        let option = |names: &[&str]| {
            // For one agent, `-m` is a message.
            let given = values_of(args, names).into_iter().map(|(_, value)| value);
            let value = given.rev().find(|value| !value.contains(' '))?;
            Some([names[0].into(), value.into()])
        };
        [option(&["--provider"]), option(&["--model", "-m"])]
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }

    /// Puts `model` in place of any model that `args` name. False if the agent cannot be told.
    pub fn choose_model(&self, args: &mut Vec<OsString>, model: &str) -> bool {
        if !self.takes_model {
            return false;
        }
        let at = remove_options(args, &["--model", "-m"]).unwrap_or_else(|| end_of_options(args));
        args.insert(at, format!("--model={model}").into());
        true
    }
}
