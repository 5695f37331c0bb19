//! The version managers that runpen knows, and where each keeps its files.

/// A tool such as nvm, whose shims or links are useless without the rest of its folder.
pub struct VersionManager {
    /// The variable that moves the manager's folder.
    pub variable: &'static str,
    /// The manager's usual folder, relative to the home.
    pub folder: &'static str,
    /// What to mount of the folder. If the list is empty, the whole folder is mounted.
    pub parts: &'static [&'static str],
}

const fn manager(
    variable: &'static str,
    folder: &'static str,
    parts: &'static [&'static str],
) -> VersionManager {
    VersionManager { variable, folder, parts }
}

pub const CARGO: VersionManager = manager("CARGO_HOME", ".cargo", &["bin"]);
pub const RUSTUP: VersionManager =
    manager("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]);
pub const MISE: VersionManager = manager("MISE_DATA_DIR", ".local/share/mise", &[]);
/// The managers that are recognised on PATH. [`RUSTUP`] is not among them, and comes with [`CARGO`].
pub const MANAGERS: &[VersionManager] = &[
    CARGO,
    MISE,
    manager("NVM_DIR", ".nvm", &[]),
    manager("PYENV_ROOT", ".pyenv", &[]),
    manager("RBENV_ROOT", ".rbenv", &[]),
    manager("ASDF_DATA_DIR", ".asdf", &[]),
    manager("VOLTA_HOME", ".volta", &["bin", "tools"]),
    manager("FNM_DIR", ".local/share/fnm", &[]),
    manager("BUN_INSTALL", ".bun", &["bin", "install/global"]),
    manager("SDKMAN_DIR", ".sdkman", &["candidates"]),
];
