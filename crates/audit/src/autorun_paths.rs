//! The paths in a project that a program on the host runs, or obeys, without being asked to.

use std::path::Path;

/// Those of shells, editors and git's hook managers. Each agent's own are in its profile.
const OF_OTHER_TOOLS: &[&str] = &[
    ".envrc",
    ".runpen.toml",
    "mise.toml",
    ".mise.toml",
    ".cursor/mcp.json",
    ".cursor/hooks.json",
    ".vscode/tasks.json",
    ".vscode/launch.json",
    ".vscode/settings.json",
    ".vscode/mcp.json",
    ".zed/tasks.json",
    ".zed/settings.json",
    ".idea/runConfigurations",
    ".devcontainer",
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
];

/// Each path is relative to a project's root, and may be a folder.
pub fn autorun_paths() -> impl Iterator<Item = &'static str> {
    let of_agents = runpen_agents::NAMED.iter().flat_map(|agent| agent.profile().project_settings);
    of_agents.chain(OF_OTHER_TOOLS).copied()
}

/// Whether it is one of those in a subfolder.
pub fn is_nested_autorun_path(path: &Path) -> bool {
    path.ancestors()
        .any(|above| autorun_paths().any(|it| above.ends_with(it) && above != Path::new(it)))
}
