//! The settings that Claude Code gets for one run, through `--settings`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::arguments::{last_value_of, remove_options};
use crate::settings::{self, parse_settings};
use crate::{AgentSetup, SetupContext};

const FILE_NAME: &str = "claude-settings.json";

/// What the user's own `--settings` says. At least one of the two objects is empty.
pub(super) struct GivenSettings {
    /// Settings given inline, or in a file that no box can write.
    pub trusted: Value,
    /// Settings from a file that a box can write.
    pub box_writable: Value,
}

impl GivenSettings {
    /// Takes `--settings` out of `args`, since runpen adds its own and only the last would count.
    /// A file that cannot be read stays in `args`, so that Claude Code says what is wrong with it.
    pub fn take_from(context: &SetupContext<'_>, args: &mut Vec<OsString>) -> Self {
        let mut given = Self { trusted: json!({}), box_writable: json!({}) };
        let Some(value) = last_value_of(args, &["--settings"]) else { return given };
        let file = context.cwd.join(&value);
        if let Ok(inline) = parse_settings(value.as_bytes()) {
            given.trusted = inline;
        } else {
            let is_writable = context.is_writable(&file);
            match settings::read(context, &file) {
                Ok(_) if !file.exists() => return given,
                Ok(in_file) if is_writable => given.box_writable = in_file,
                Ok(in_file) => given.trusted = in_file,
                Err(_) => return given,
            }
        }
        remove_options(args, &["--settings"]);
        given
    }
}

/// Puts the run's settings in a file, since any user of the machine can read arguments, and gives
/// its path. They beat a project's settings, whose shell, proxy or sandbox would cut the run off
/// from the recorder.
pub(super) fn add_file(
    context: &SetupContext<'_>,
    given: GivenSettings,
    setup: &mut AgentSetup,
) -> PathBuf {
    let mut merged = given.trusted;
    settings::merge(&mut merged, &given.box_writable);
    for (name, value) in &context.placement.network {
        settings::set(&mut merged, &["env", name], json!(value));
    }
    for (name, value) in &setup.overrides {
        settings::set(&mut merged, &["env", name], value.to_string_lossy().into());
    }
    if context.placement.skips_prompts {
        settings::set(&mut merged, &["sandbox", "enabled"], json!(false));
        merged["skipDangerousModePermissionPrompt"] = json!(true);
    }
    setup.run_files.push((FILE_NAME.into(), merged.to_string()));
    context.run_file(FILE_NAME)
}
