//! Notices about what cannot work in a box.

use crate::{AgentSetup, SetupContext};

/// Variables by which an editor tells an agent how to reach it.
const EDITOR_VARIABLES: [&str; 3] =
    ["CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_SERVER_PORT", "OPENCODE_EDITOR_SSE_PORT"];
const DISPLAY_VARIABLES: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
/// Things outside the box, each with the programs that need it.
const HOST_ONLY_PROGRAMS: [(&str, &[&str]); 4] = [
    ("a container engine", &["docker", "podman", "nerdctl"]),
    (
        "your desktop",
        &[
            "notify-send",
            "paplay",
            "aplay",
            "pw-play",
            "xdg-open",
            "xclip",
            "xsel",
            "wl-copy",
            "zenity",
            "kdialog",
            "spd-say",
            "espeak",
        ],
    ),
    ("a session on your machine", &["tmux", "systemctl", "dbus-send"]),
    ("your vault or SSH keys", &["op", "secret-tool", "pass", "ssh"]),
];
const NO_BOX_HINT: &str = "to use it, run with `--box none`";

impl AgentSetup {
    /// Adds a notice, unless it is there already.
    pub(crate) fn add_notice(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// Says which features of an agent's own screen cannot work in the box.
    pub(crate) fn add_desktop_notices(&mut self, context: &SetupContext<'_>) {
        if EDITOR_VARIABLES.iter().any(|name| context.has_variable(name)) {
            self.add_notice(format!(
                "the link to your editor cannot work in the box; {NO_BOX_HINT}"
            ));
        }
        if DISPLAY_VARIABLES.iter().any(|name| context.has_variable(name)) {
            self.add_notice(
                "pasting an image cannot work in the box; save it in the project and give its path"
                    .into(),
            );
        }
    }

    /// Adds a notice if `word`, from the command of `subject`, is a program that needs the host.
    pub(super) fn add_notice_if_host_only(&mut self, subject: &str, word: &str) {
        let program = word.trim_start_matches("/usr/bin/");
        let host_only = HOST_ONLY_PROGRAMS.iter().find(|(_, programs)| programs.contains(&program));
        if let Some((need, _)) = host_only {
            self.add_notice(format!(
                "{subject} runs `{word}`, which needs {need} and cannot work in the box; {NO_BOX_HINT}"
            ));
        }
    }
}
