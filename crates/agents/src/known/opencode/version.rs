//! Tells OpenCode 2 from OpenCode 1. Both are called `opencode`, and each refuses the other's flags.

use std::process::{Command, Stdio};

use crate::{SetupContext, settings};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V1,
    /// Version 2 or later.
    V2,
}

impl Version {
    /// The version of the context's program. One that cannot be told is taken for version 1.
    pub fn detect(context: &SetupContext<'_>) -> Self {
        let version = context
            .version_in_image
            .map(str::to_owned)
            .or_else(|| version_in_manifest(context))
            .or_else(|| ask_program(context));
        let major = version.as_deref().and_then(major_of);
        if context.program.ends_with("opencode2") || major.is_some_and(|major| major >= 2) {
            Self::V2
        } else {
            Self::V1
        }
    }
}

/// The number before the first dot, as in `opencode v2.0.1`.
fn major_of(version: &str) -> Option<u32> {
    let before_dot = version.split('.').next()?;
    before_dot.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The version of the npm package that the program is part of.
fn version_in_manifest(context: &SetupContext<'_>) -> Option<String> {
    let real = context.program.canonicalize().unwrap_or_default();
    real.ancestors().take(3).find_map(|folder| {
        let manifest = settings::read(context, &folder.join("package.json")).ok()?;
        let version = manifest["version"].as_str()?;
        manifest["bin"]["opencode"].is_string().then(|| version.to_owned())
    })
}

/// The program's answer to `--version`. A program that a box could have written is not asked, since
/// it would run on the host.
fn ask_program(context: &SetupContext<'_>) -> Option<String> {
    if context.is_writable(context.program) {
        return None;
    }
    let mut command = Command::new(context.program);
    command.arg("--version").env_clear().envs(context.env).current_dir("/").stdin(Stdio::null());
    String::from_utf8(command.output().ok()?.stdout).ok()
}
