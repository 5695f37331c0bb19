//! The constant facts about Codex.

use crate::profile::UrlPattern::PathEndsWith;
use crate::{AgentKind, Forking, Normaliser, NormaliserRule, Profile, UserSettings};

pub(super) static PROFILE: Profile = Profile {
    install_command: Some("npm install -g @openai/codex"),
    project_settings: &[".codex"],
    system_settings: &["/etc/codex"],
    user_settings: UserSettings {
        folders: &["${CODEX_HOME:-~/.codex}"],
        entries: &[
            "config.toml",
            "hooks.json",
            ".env",
            "AGENTS.md",
            "AGENTS.override.md",
            "rules",
            "prompts",
            "agents",
            "hooks",
            "skills",
            "plugins",
        ],
        other_paths: &["~/.agents/skills", "~/.agents/plugins"],
        ..UserSettings::NONE
    },
    marker_variables: &["CODEX_THREAD_ID"],
    session_id_variable: Some("CODEX_THREAD_ID"),
    certificate_variables: &["CODEX_CA_CERTIFICATE"],
    approving_args: &["--sandbox", "danger-full-access"],
    forking: Some(Forking {
        session_args: &["resume", "fork", "--last", "--all", "-i", "--image"],
        before_interactive_prompt: &[],
        headless_start: &[],
        before_headless_prompt: &["exec", "--skip-git-repo-check"],
        takes_model: true,
    }),
    directory_parameter: Some("workdir"),
    login_hosts: &["auth.openai.com"],
    auxiliary_urls: &[
        PathEndsWith("/models"),
        PathEndsWith("/accounts/check"),
        PathEndsWith("/config/requirements"),
        PathEndsWith("/config/bundle"),
    ],
    normalisers: &[
        Normaliser::new("session-id", NormaliserRule::DropField("/client_metadata")),
        Normaliser::new("item-id", NormaliserRule::DropField("/input/*/id")),
        Normaliser::new(
            "item-id",
            NormaliserRule::DropEvery("internal_chat_message_metadata_passthrough"),
        ),
        Normaliser::new("date", NormaliserRule::Mask(r"(<current_date>)[\d-]+")),
        Normaliser::new(
            "process-id",
            NormaliserRule::Handle(r#"(session ID |"session_id":)(\d+)"#),
        ),
        Normaliser::new(
            "subagent-id",
            NormaliserRule::Handle(r#"("(?:agent_id|agent_path|thread_id)":")([0-9a-f-]{36})"#),
        ),
        // Codex tells of a command in the background at whichever step comes next.
        Normaliser::new("running-commands", NormaliserRule::DropMessage("<command_sessions>")),
        Normaliser::new("chunk-id", NormaliserRule::Mask(r#"(Chunk ID: |"chunk_id":")\w+"#)),
        // A longer duration in the output makes a larger count.
        Normaliser::new(
            "token-count",
            NormaliserRule::Mask(r#"(Original token count: |"original_token_count":)\d+"#),
        ),
        Normaliser::new(
            "duration",
            NormaliserRule::Mask(r#"(Wall time:? |"wall_time_seconds":)[\d.e-]+"#),
        ),
        Normaliser::new(
            "stream-order",
            NormaliserRule::SortLines(r#"\AChunk ID: |\A\{"chunk_id":"#),
        ),
    ],
    ..Profile::new("codex", AgentKind::Known)
};
