//! What daily work in a live box needs of the user's: git's settings, ssh, and a shell to type in.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, copy_tree};
use runpen_host::{Machine, Reporter, Scratch};
use runpen_sandbox::{HostGit, Mount, MountSource, Privilege, git_setting};
use runpen_secrets::{Masker, Secret};

use crate::launch::options::LiveOptions;
use crate::launch::state::Launch;
use crate::mounts::caches;

pub type Files = Vec<(PathBuf, Vec<u8>)>;

const GH_HELPER: &str = r#"!f() { test "$1" = get && printf 'username=x-access-token\npassword=%s\n' "$GH_TOKEN"; }; f"#;

/// Gives the files for the home, and sets the variables.
pub fn git(
    machine: &Machine,
    plan: &LiveOptions,
    launch: &mut Launch,
    reporter: &dyn Reporter,
) -> Files {
    let writable = launch.folders.writable_paths();
    let Some(git) = HostGit::find(machine, &writable) else { return Vec::new() };
    let is_planted = |path: &Path| runpen_files::passes_through(path, &writable);
    let mut settings = git.settings_for_box(&machine.home, plan.ssh_agent.is_some(), &is_planted);
    let own =
        plan.git.as_ref().map_or((&*plan.project, ".git/config"), |it| (&it.common, "config"));
    let own = Dir::open(own.0).and_then(|it| it.read(own.1, 4 << 20)).unwrap_or_default();
    let is_asked = |line: &str| line.to_lowercase().replace([' ', '\t'], "") == "gpgsign=true";
    if plan.ssh_agent.is_none() && String::from_utf8_lossy(&own).lines().any(is_asked) {
        let off = [
            ("COUNT", "2"),
            ("KEY_0", "commit.gpgsign"),
            ("VALUE_0", "false"),
            ("KEY_1", "tag.gpgsign"),
            ("VALUE_1", "false"),
        ];
        launch
            .env
            .agent
            .extend(off.map(|(name, value)| (format!("GIT_CONFIG_{name}"), value.into())));
        settings.stops_signing = true;
    }
    if settings.stops_signing {
        reporter.note("commits made in the box are not signed; signing needs `gpg.format = ssh` and `--ssh-agent`");
    }
    if let Some((_, main)) = settings.files.last_mut().filter(|_| plan.has_github_token) {
        main.extend(git_setting("credential.https://github.com.helper", GH_HELPER).bytes());
    }
    if let Some((_, main)) =
        settings.files.last_mut().filter(|_| plan.privilege == Privilege::Admin)
    {
        main.extend(git_setting("safe.directory", "*").bytes());
    }
    settings.files
}

/// The box's `~/.ssh`, if it gets one. It is apart from the home, which is stored.
pub fn ssh(
    machine: &Machine,
    plan: &LiveOptions,
    scratch: &Scratch,
    masker: &Masker,
) -> io::Result<Option<Mount>> {
    let own = Dir::open(&machine.ssh_folder()).ok().filter(|_| plan.ssh_agent.is_none());
    if own.is_none() && plan.ssh_agent.is_none() {
        return Ok(None);
    }
    let folder = scratch.folder("ssh")?;
    let copy = Dir::open(&folder)?;
    for (own, name) in own
        .iter()
        .flat_map(|it| it.names().unwrap_or_default().into_iter().map(move |name| (it, name)))
    {
        copy_tree(own, &copy, &name)?;
        let text =
            String::from_utf8(own.read(&name, 1 << 20).unwrap_or_default()).unwrap_or_default();
        let body = text.lines().filter(|line| {
            text.contains("PRIVATE KEY") && !line.starts_with('-') && line.len() > 20
        });
        body.for_each(|line| masker.add_named("ssh-key", &Secret::new(line)));
    }
    let known = [machine.home.join(".ssh"), machine.ssh_folder()]
        .map(|it| std::fs::read(it.join("known_hosts")).unwrap_or_default());
    copy.write("known_hosts", &known.join(&b'\n'), 0o600)?;
    Ok(Some(Mount::new(machine.home.join(".ssh"), MountSource::Writable(folder))))
}

/// The rc files of `runpen shell`. That they exist also keeps zsh's first-run wizard away.
pub fn rc_files(kit: Option<&runpen_shell::ShellSnapshot>, masker: &Masker) -> Files {
    kit.iter()
        .flat_map(|it| it.state.secrets())
        .for_each(|(name, secret)| masker.add_named(&name, &secret));
    let history = format!("HISTFILE={}/history HISTSIZE=50000", caches::IN_BOX);
    let own = [
        (
            ".bashrc",
            runpen_shell::Family::Bash,
            format!(
                "{history} PS1='(runpen) \\w \\$ ' PROMPT_COMMAND='history -a'\nshopt -s histappend\n"
            ),
        ),
        (
            ".zshrc",
            runpen_shell::Family::Zsh,
            format!(
                "{history} SAVEHIST=50000 PROMPT='(runpen) %~ %# '\nsetopt inc_append_history\nbindkey -e\n"
            ),
        ),
    ];
    own.map(|(name, family, start)| {
        (
            name.into(),
            [start.into_bytes(), kit.map(|it| it.interactive_rc(family)).unwrap_or_default()]
                .concat(),
        )
    })
    .into()
}
