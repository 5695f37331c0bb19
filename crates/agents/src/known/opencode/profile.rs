//! The constant facts about OpenCode.

use crate::profile::UrlPattern::OnHost;
use crate::{AgentKind, Forking, Normaliser, NormaliserRule, Profile, UserSettings};

pub(super) static PROFILE: Profile = Profile {
    other_programs: &["opencode2"],
    install_command: Some("npm install -g opencode-ai"),
    project_settings: &[
        "opencode.json",
        "opencode.jsonc",
        ".opencode/opencode.json",
        ".opencode/opencode.jsonc",
        ".opencode/plugin",
        ".opencode/plugins",
        ".opencode/tool",
        ".opencode/tools",
    ],
    system_settings: &["/etc/opencode"],
    user_settings: UserSettings {
        folders: &["${XDG_CONFIG_HOME:-~/.config}/opencode", "~/.opencode", "$OPENCODE_CONFIG_DIR"],
        entries: &[
            "config.json",
            "opencode.json",
            "opencode.jsonc",
            "tui.json",
            "tui.jsonc",
            "package.json",
            "AGENTS.md",
            "agent",
            "agents",
            "command",
            "commands",
            "mode",
            "modes",
            "plugin",
            "plugins",
            "skill",
            "skills",
            "tool",
            "tools",
            "prompts",
            "instructions",
        ],
        other_paths: &["$OPENCODE_CONFIG"],
        ..UserSettings::NONE
    },
    marker_variables: &["OPENCODE", "AGENT"],
    session_id_variable: Some("OPENCODE_SESSION_ID"),
    forking: Some(Forking {
        session_args: &["-c", "--continue", "-s", "--session", "--fork", "--prompt"],
        before_interactive_prompt: &["--prompt"],
        headless_start: &["run"],
        before_headless_prompt: &[],
        takes_model: false,
    }),
    directory_parameter: Some("workdir"),
    login_hosts: &["opencode.ai"],
    needed_urls: &["https://opencode.ai", "https://models.opencode.ai", "https://models.dev"],
    auxiliary_urls: &[
        OnHost { host: "models.opencode.ai", path_ends_with: "api.json" },
        OnHost { host: "models.dev", path_ends_with: "api.json" },
    ],
    normalisers: &[
        Normaliser::new("session-id", NormaliserRule::DropField("/promptCacheKey")),
        Normaliser::new("subagent-id", NormaliserRule::Handle(r"()\b(ses_[0-9A-Za-z]{20,})")),
        Normaliser::new("date", NormaliserRule::Mask(r"(Today's date: )\w{3} \w{3} \d\d \d{4}")),
        // Where OpenCode cuts long output depends on how the pipe was read. The whole output is
        // compared as part of its command's record.
        Normaliser::new(
            "spill-tail",
            NormaliserRule::Mask(r"(?s)(Full output saved to: \S+\n\n).*"),
        ),
        Normaliser::new("spill-file", NormaliserRule::Handle(r"()\b((?:tool|sh)_\w{20,})")),
        Normaliser::new(
            "search-order",
            NormaliserRule::SortLines(r"\AFound \d+ matches|\A(?:/.*\n)+/.*\z"),
        ),
    ],
    ..Profile::new("opencode", AgentKind::Known)
};
