//! How an agent is started for a fork.

use std::ffi::OsString;

use crate::arguments::{end_of_options, values_of};

pub struct Forking {
    /// Options and subcommands that choose a conversation or open one. Each may have a value.
    pub(crate) openers: &'static [&'static str],
    /// What comes before a prompt that opens its screen.
    pub(crate) typed: &'static [&'static str],
    /// With no screen: what comes first of all, and what comes before the prompt.
    pub(crate) headless: [&'static [&'static str]; 2],
    /// Whether `--model` takes a provider's own name for one.
    pub(crate) takes_model: bool,
}

impl Forking {
    /// A typed session's arguments, changed to open with `prompt` and with none of `old_prompts`.
    pub fn opening_with(
        &self,
        args: &[OsString],
        old_prompts: &[&str],
        prompt: &str,
        is_typed: bool,
    ) -> Vec<OsString> {
        let (mut kept, mut is_after_opener) = (Vec::new(), false);
        for arg in &args[..end_of_options(args)] {
            let text = arg.to_string_lossy();
            let is_opener = self.openers.contains(&text.split('=').next().unwrap_or_default());
            let is_value = is_after_opener && !text.starts_with('-');
            is_after_opener = is_opener && !text.contains('=');
            kept.extend(
                (!is_opener && !is_value && !old_prompts.contains(&text.trim()))
                    .then(|| arg.clone()),
            );
        }
        let [first, last] = if is_typed { [&[], self.typed] } else { self.headless };
        first
            .iter()
            .map(OsString::from)
            .chain(kept)
            .chain(last.iter().chain([&prompt]).map(OsString::from))
            .collect()
    }

    /// False if the agent cannot be told.
    pub fn choose_model(&self, args: &mut Vec<OsString>, model: &str) -> bool {
        if self.takes_model {
            let given = values_of(args, &["--model", "-m"]);
            given.iter().rev().for_each(|(places, _)| drop(args.drain(places.clone())));
            let at = given.first().map_or(end_of_options(args), |(places, _)| places.start);
            args.insert(at, format!("--model={model}").into());
        }
        self.takes_model
    }
}
