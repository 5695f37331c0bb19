//! The paths in a project that a program on the host runs, or obeys, without being asked to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use runpen_checkpoint::compile_patterns;

/// The paths of tools. A known agent's paths are in its profile. Each path may be a folder, and one `*`
/// in its last name stands for any text.
#[rustfmt::skip]
const TOOL_PATHS: &[&str] = &[
    // runpen, shells and version managers
    ".runpen.toml", ".envrc", ".envrc.local", ".envrc.private", ".autoenv.zsh", ".rvmrc",
    ".tool-versions", "rust-toolchain", "rust-toolchain.toml", "mise.toml", "mise.*.toml",
    ".mise.toml", ".mise.*.toml", ".miserc.toml", ".rtx.toml", ".rtx.*.toml", "mise/config*.toml",
    "mise/conf.d", ".mise/config*.toml", ".mise/conf.d", ".config/mise", ".config/mise*.toml",
    // Git's hook managers, Git LFS, and other version control
    ".githooks", ".git-hooks", ".husky", ".huskyrc*", "lefthook.*", ".lefthook*", "lefthook-local.*",
    ".config/lefthook*", ".pre-commit-config.*", "prek.toml", "hk.pkl", ".overcommit.yml",
    ".lintstagedrc*", "lint-staged.config.*", ".simple-git-hooks.*", ".lfsconfig", ".hg/hgrc",
    ".sl/config", ".jj/repo/config.toml",
    // Package managers and debuggers
    ".cargo/config", ".cargo/config.toml", ".npmrc", ".pnpmfile.*", ".yarnrc", ".yarnrc.yml",
    ".yarn/plugins", ".yarn/releases", "bunfig.toml", ".gdbinit", ".lldbinit",
    // Editors
    ".vscode/launch.json", ".vscode/mcp.json", ".vscode/settings.json", ".vscode/tasks.json",
    "*.code-workspace", ".devcontainer", ".devcontainer.json", ".zed/debug.json",
    ".zed/settings.json", ".zed/tasks.json", ".idea/runConfigurations", ".idea/startup.xml",
    ".idea/watcherTasks.xml", ".nvim.lua", ".nvimrc", ".exrc", ".vimrc", ".lvimrc", ".lazy.lua",
    ".neoconf.json", ".vim/coc-settings.json", ".dir-locals.el", ".dir-locals-2.el", ".helix",
    "*.sublime-project", "rust-analyzer.toml",
    // Other agents
    ".cursor/hooks.json", ".cursor/mcp.json", ".kiro/hooks", ".kiro/settings/mcp.json",
    ".roo/mcp.json", ".windsurf/hooks.json",
];

/// The paths that count in every folder of a root.
pub struct AutorunPaths {
    /// Each is a list of names, which a path must end with.
    suffixes: Vec<Vec<String>>,
    user_patterns: Gitignore,
}

impl AutorunPaths {
    /// The built-in paths, `more_paths` of the same form, and the user's patterns in `.gitignore` syntax.
    pub fn new(more_paths: &[String], user_patterns: &[String]) -> Self {
        let agents = runpen_agents::KNOWN.iter().chain(runpen_agents::shipped());
        let agent_paths = agents.flat_map(|agent| agent.profile().project_settings);
        let paths =
            agent_paths.chain(TOOL_PATHS).copied().chain(more_paths.iter().map(String::as_str));
        Self {
            suffixes: paths.map(|path| path.split('/').map(str::to_owned).collect()).collect(),
            user_patterns: compile_patterns(user_patterns.iter().map(String::as_str)),
        }
    }

    /// The paths as they would be at the top of a root that has entries of these `names`.
    pub fn at_top_level(&self, names: &[impl AsRef<OsStr>]) -> Vec<PathBuf> {
        let is_there = |first: &str| names.iter().any(|name| name_matches(first, name.as_ref()));
        let present = self.suffixes.iter().filter(|suffix| is_there(&suffix[0]));
        present.map(PathBuf::from_iter).collect()
    }

    /// Whether `path` is one of the paths, in a subfolder as `web/.envrc` is. A link also counts if
    /// it is on the way to one, as `web/.vscode` would be.
    pub fn is_nested(&self, path: &Path, is_link: bool) -> bool {
        let ends_with = |suffix: &[String]| {
            let mut names = path.iter().rev();
            let mut wanted = suffix.iter().rev();
            wanted.all(|wanted| names.next().is_some_and(|name| name_matches(wanted, name)))
                && names.next().is_some()
        };
        let name = path.file_name().unwrap_or_default();
        self.suffixes.iter().any(|suffix| {
            let shortest = if is_link { 1 } else { suffix.len() };
            (shortest..=suffix.len())
                .any(|len| name_matches(&suffix[len - 1], name) && ends_with(&suffix[..len]))
        })
    }

    /// Whether one of the user's patterns matches `path` itself.
    pub fn is_watched(&self, path: &Path, is_folder: bool) -> bool {
        self.user_patterns.matched(path, is_folder).is_ignore()
    }

    /// Whether the file or link at `path` is nested or watched, or lies in a folder that is.
    pub fn covers(&self, path: &Path, is_link: bool) -> bool {
        let mut folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        self.is_nested(path, is_link)
            || self.is_watched(path, false)
            || folders.any(|folder| self.is_nested(folder, false) || self.is_watched(folder, true))
    }
}

/// Whether `name` is `wanted`, in which one `*` stands for any text. Some disks ignore letter case.
pub fn name_matches(wanted: &str, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let Some((start, end)) = wanted.split_once('*') else {
        return name.eq_ignore_ascii_case(wanted.as_bytes());
    };
    name.len() >= start.len() + end.len()
        && name[..start.len()].eq_ignore_ascii_case(start.as_bytes())
        && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}
