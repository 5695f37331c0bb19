//! What daily work in a live box needs of the user's: git's settings, ssh, and a shell to type in.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, copy_tree};
use runpen_host::{Machine, Reporter, Scratch};
use runpen_sandbox::{HostGit, Mount, MountSource, Privilege, git_setting};
use runpen_secrets::{Masker, Secret};
use runpen_shell::{Family, ShellSnapshot};

use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::mounts::caches;

/// Files for the box's home: each one's path there, and its content.
pub type HomeFiles = Vec<(PathBuf, Vec<u8>)>;

/// A credential helper that gives git the token in `GH_TOKEN`.
const GH_HELPER: &str = r#"!f() { test "$1" = get && printf 'username=x-access-token\npassword=%s\n' "$GH_TOKEN"; }; f"#;

/// The variables that turn signing off, whatever the repository's own config says.
const NO_SIGNING: [(&str, &str); 5] = [
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "commit.gpgsign"),
    ("GIT_CONFIG_VALUE_0", "false"),
    ("GIT_CONFIG_KEY_1", "tag.gpgsign"),
    ("GIT_CONFIG_VALUE_1", "false"),
];

/// Returns git's config files for the box and the folders of hooks that they name, and sets the
/// variables that go with them.
pub fn git_config(
    machine: &Machine,
    options: &LiveOptions,
    launch: &mut Launch,
    reporter: &dyn Reporter,
) -> (HomeFiles, Vec<PathBuf>) {
    let writable = launch.folders.writable_paths();
    let Some(git) = HostGit::find(machine, &writable) else { return Default::default() };
    let is_planted = |path: &Path| runpen_files::passes_through(path, &writable);
    let has_ssh_agent = options.ssh_agent.is_some();
    let mut settings = git.settings_for_box(&machine.home, has_ssh_agent, &is_planted);
    if !has_ssh_agent && repository_asks_for_signing(options) {
        launch.env.agent.extend(NO_SIGNING.map(|(name, value)| (name.into(), value.into())));
        settings.stops_signing = true;
    }
    if settings.stops_signing {
        reporter.note("commits made in the box are not signed; signing needs `gpg.format = ssh` and `--ssh-agent`");
    }
    if let Some((_, main_config)) = settings.files.last_mut() {
        if options.has_github_token {
            let helper = git_setting("credential.https://github.com.helper", GH_HELPER);
            main_config.extend(helper.bytes());
        }
        // The index has each file's owner, and git takes a file with another for changed.
        let in_box =
            options.backend.as_ref().map(|backend| backend.user(machine, options.privilege));
        if in_box.is_some_and(|user| user.uid != rustix::process::getuid().as_raw()) {
            main_config.extend(git_setting("core.checkStat", "minimal").bytes());
        }
        if options.privilege == Privilege::Admin {
            main_config.extend(git_setting("safe.directory", "*").bytes());
        }
    }
    (settings.files, settings.hook_folders)
}

fn repository_asks_for_signing(options: &LiveOptions) -> bool {
    let (folder, path) = match &options.git {
        Some(git) => (&git.common_dir, "config"),
        None => (&options.project, ".git/config"),
    };
    let config = Dir::open(folder).and_then(|dir| dir.read(path, 4 << 20)).unwrap_or_default();
    String::from_utf8_lossy(&config)
        .lines()
        .any(|line| line.to_lowercase().replace([' ', '\t'], "") == "gpgsign=true")
}

/// The box's `~/.ssh`, if it gets one. That folder is kept apart from the home, which is stored.
/// `settings` are the copies of the user's config, by their names in it.
pub fn ssh_mount(
    machine: &Machine,
    options: &LiveOptions,
    settings: HomeFiles,
    scratch: &Scratch,
    masker: &Masker,
) -> io::Result<Option<Mount>> {
    // With an ssh-agent, the box needs none of the files that the user keeps for boxes.
    let source = Dir::open(&machine.ssh_folder()).ok().filter(|_| options.ssh_agent.is_none());
    if source.is_none() && options.ssh_agent.is_none() && settings.is_empty() {
        return Ok(None);
    }
    let folder = scratch.folder("ssh")?;
    let copy = Dir::open(&folder)?;
    if let Some(source) = source {
        for name in source.names().unwrap_or_default() {
            copy_tree(&source, &copy, &name)?;
            mask_private_key(&source.read(&name, 1 << 20).unwrap_or_default(), masker);
        }
    }
    for (name, text) in settings {
        // A config that the user keeps for boxes comes first, and so wins.
        let for_boxes = copy.read(&name, 1 << 20).map(|own| [&own[..], b"\nHost *\n"].concat());
        copy.write(&name, &[for_boxes.unwrap_or_default(), text].concat(), 0o600)?;
    }
    let known_hosts = [machine.home.join(".ssh"), machine.ssh_folder()]
        .map(|folder| std::fs::read(folder.join("known_hosts")).unwrap_or_default());
    copy.write("known_hosts", &known_hosts.join(&b'\n'), 0o600)?;
    Ok(Some(Mount::new(machine.home.join(".ssh"), MountSource::Writable(folder))))
}

/// If `file` is a private key, masks each line of the key's body from now on.
fn mask_private_key(file: &[u8], masker: &Masker) {
    let text = str::from_utf8(file).unwrap_or_default();
    if !text.contains("PRIVATE KEY") {
        return;
    }
    for line in text.lines().filter(|line| !line.starts_with('-') && line.len() > 20) {
        masker.add_named("ssh-key", &Secret::new(line));
    }
}

/// The rc files of `runpen shell`. That they exist also keeps zsh's first-run wizard away.
pub fn rc_files(snapshot: Option<&ShellSnapshot>, masker: &Masker) -> HomeFiles {
    if let Some(snapshot) = snapshot {
        for (name, secret) in snapshot.state.secrets() {
            masker.add_named(&name, &secret);
        }
    }
    let rc = |family: Family, preamble: String| {
        let from_user = snapshot.map(|snapshot| snapshot.interactive_rc(family));
        [preamble.into_bytes(), from_user.unwrap_or_default()].concat()
    };
    let history = format!("HISTFILE={}/history HISTSIZE=50000", caches::IN_BOX);
    let bash_preamble = format!(
        "{history} PS1='(runpen) \\w \\$ ' PROMPT_COMMAND='history -a'\nshopt -s histappend\n"
    );
    let zsh_preamble = format!(
        "{history} SAVEHIST=50000 PROMPT='(runpen) %~ %# '\nsetopt inc_append_history\nbindkey -e\n"
    );
    vec![
        (".bashrc".into(), rc(Family::Bash, bash_preamble)),
        (".zshrc".into(), rc(Family::Zsh, zsh_preamble)),
    ]
}
