//! The constant facts about Gemini CLI.

use crate::profile::UrlPattern::PathEndsWith;
use crate::{AgentKind, Forking, Normaliser, NormaliserRule, Profile, UserSettings};

pub(super) static PROFILE: Profile = Profile {
    install_command: Some("npm install -g @google/gemini-cli"),
    project_settings: &[".gemini"],
    system_settings: &["/etc/gemini-cli"],
    user_settings: UserSettings {
        folders: &["${GEMINI_CLI_HOME:-~/}/.gemini"],
        entries: &[
            "settings.json",
            "trustedFolders.json",
            ".env",
            "GEMINI.md",
            "system.md",
            "commands",
            "skills",
            "agents",
            "policies",
            "hooks",
            "extensions",
        ],
        other_paths: &[
            "~/.env",
            "$GEMINI_CLI_SYSTEM_SETTINGS_PATH",
            "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
        ],
        ..UserSettings::NONE
    },
    marker_variables: &["GEMINI_CLI"],
    approving_args: &["--yolo", "--skip-trust"],
    forking: Some(Forking {
        session_args: &["-r", "--resume", "-i", "--prompt-interactive"],
        before_interactive_prompt: &["--prompt-interactive"],
        headless_start: &[],
        before_headless_prompt: &["--prompt"],
        takes_model: true,
    }),
    directory_parameter: Some("dir_path"),
    login_hosts: &["accounts.google.com"],
    auxiliary_urls: &[
        PathEndsWith("/tokeninfo"),
        PathEndsWith("/models"),
        PathEndsWith(":countTokens"),
        PathEndsWith(":loadCodeAssist"),
        PathEndsWith(":onboardUser"),
        PathEndsWith(":listExperiments"),
        PathEndsWith(":retrieveUserQuota"),
        PathEndsWith(":fetchAdminControls"),
        PathEndsWith(":getCodeAssistGlobalUserSetting"),
    ],
    normalisers: &[
        Normaliser::new("session-id", NormaliserRule::DropField("/user_prompt_id")),
        Normaliser::new("session-id", NormaliserRule::DropField("/request/session_id")),
        Normaliser::new("date", NormaliserRule::Mask(r"(Today's date is ).*?\(formatted")),
        Normaliser::new("process-id", NormaliserRule::Mask(r"(Process Group PGID: )\d+")),
        Normaliser::new(
            "process-id",
            NormaliserRule::Handle(
                r"(Background PIDs: |\(PID: |[Pp]rocess |background-)(\d+)[\d, ]*",
            ),
        ),
        Normaliser::new("skill-order", NormaliserRule::SortMatches(r"(?s)<skill>.*?</skill>")),
        Normaliser::new("skill-order", NormaliserRule::SortList("enum")),
        Normaliser::new(
            "skill-order",
            NormaliserRule::Mask(
                r"(Activates a specialized agent skill by name \(Available: )[^)]*",
            ),
        ),
        Normaliser::new("call-id", NormaliserRule::Mask(r"(\b[a-z][\w.-]*_)\d{13}_\d+")),
        Normaliser::new("spill-file", NormaliserRule::Handle(r"(/tool-outputs/)([\w/.-]*\w)")),
    ],
    ..Profile::new("gemini", AgentKind::Known)
};
