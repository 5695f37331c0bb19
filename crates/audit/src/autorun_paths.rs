//! The paths in a project that a program on the host runs, or obeys, without being asked to.

use std::path::Path;

/// The paths of shells, editors and git's hook managers. An agent's paths are in its profile.
const TOOL_PATHS: &[&str] = &[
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
    let agent_paths =
        runpen_agents::KNOWN.iter().flat_map(|agent| agent.profile().project_settings);
    agent_paths.chain(TOOL_PATHS).copied()
}

/// Whether `path` is at or below an autorun path of a subfolder, as `web/.envrc` is.
pub fn is_nested_autorun_path(path: &Path) -> bool {
    path.ancestors().any(|above| {
        autorun_paths().any(|autorun| above.ends_with(autorun) && above != Path::new(autorun))
    })
}
