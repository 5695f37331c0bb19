//! The constant facts about Claude Code.

use crate::profile::UrlPattern::PathContains;
use crate::{AgentKind, Forking, Normaliser, NormaliserRule, Profile, UserSettings};

pub(super) static PROFILE: Profile = Profile {
    install_command: Some("npm install -g @anthropic-ai/claude-code"),
    project_settings: &[
        ".mcp.json",
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".claude/hooks",
        ".claude/commands",
        ".claude/agents",
        ".claude/skills",
    ],
    system_settings: &["/etc/claude-code"],
    user_settings: UserSettings {
        folders: &["${CLAUDE_CONFIG_DIR:-~/.claude}"],
        entries: &[
            "settings.local.json",
            "keybindings.json",
            "CLAUDE.md",
            "rules",
            "agents",
            "commands",
            "skills",
            "output-styles",
            "hooks",
            "plugins",
        ],
        other_paths: &["~/.mcp.json", "~/CLAUDE.md"],
        key_helper_files: &["${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json"],
        state_files: &["${CLAUDE_CONFIG_DIR:-~/}/.claude.json"],
    },
    marker_variables: &["CLAUDECODE", "AI_AGENT"],
    approving_args: &["--allowedTools=Bash"],
    forking: Some(Forking {
        session_args: &["-c", "--continue", "-r", "--resume", "--from-pr", "--fork-session"],
        before_interactive_prompt: &["--"],
        headless_start: &[],
        before_headless_prompt: &["-p", "--"],
        takes_model: true,
    }),
    login_hosts: &["claude.ai", "claude.com", "platform.claude.com", "console.anthropic.com"],
    auxiliary_urls: &[
        PathContains("/api/claude_code/settings"),
        PathContains("/api/claude_code/policy_limits"),
        PathContains("/api/claude_code_penguin_mode"),
        PathContains("/api/claude_cli/bootstrap"),
        PathContains("/api/eval"),
        PathContains("/api/oauth/profile"),
        PathContains("/v1/models"),
        PathContains("/v1/messages/count_tokens"),
        PathContains("/count-tokens"),
        PathContains("/inference-profiles"),
    ],
    // After a 400, Claude Code retries with other models.
    stop_status: 409,
    normalisers: &[
        Normaliser::new("billing-line", NormaliserRule::Mask(r"^(x-anthropic-billing-header:).*")),
        Normaliser::new(
            "date",
            NormaliserRule::Mask(r"(Today's date is (?:now )?)\d{4}-\d\d-\d\d"),
        ),
        Normaliser::new("kernel-version", NormaliserRule::Mask(r"(OS Version: ).*")),
        Normaliser::new(
            "session-folder",
            NormaliserRule::Handle(
                r"(/(?:tmp/claude-\d+|\.claude/projects)/[^/\s]+/)([0-9a-f]{8}-[0-9a-f-]{27}(?:[\w/.-]*\w)?)",
            ),
        ),
        Normaliser::new(
            "task-id",
            NormaliserRule::Handle(r"(with ID: |\(ID: |agentId: |to: '|<task-id>)(\w+)"),
        ),
        Normaliser::new("duration", NormaliserRule::Mask(r"(duration_ms[:>] ?)\d+")),
    ],
    ..Profile::new("claude", AgentKind::Known)
};
