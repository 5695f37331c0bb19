//! Resolves the flags and the settings of a live run into its checked options.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_agents::AgentKind;
use runpen_files::real_path;
use runpen_host::{Error, Machine, Reporter, Silent, quoted};
use runpen_run::{Access, LiveOptions, Net, Output, Port};
use runpen_sandbox::{GitFolders, OutsideGit, Privilege};
use runpen_store::RootKind;

use crate::flags::{AgentChoice, BoxKind, RunFlags};
use crate::folders::{added_folders, why_not_mountable};
use crate::variables::Variable;
use crate::{backend, program, settings, variables};

/// All that the flags and the settings say of one live run.
pub struct LiveConfig {
    pub options: LiveOptions,
    /// The size in bytes to which the store is kept after the run.
    pub quota: Option<u64>,
}

pub fn resolve_live(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    flags: &RunFlags,
    choice: AgentChoice,
    reporter: &dyn Reporter,
) -> Result<LiveConfig, Error> {
    if let Some(why) = why_not_mountable(machine, &project) {
        return Err(Error::usage(format!("`{}` cannot be the project: {why}", project.display()))
            .hint("start in a project's own folder, or name one: `runpen --project DIR …`"));
    }
    let settings = settings::load(machine, &project)?;
    for warning in &settings.warnings {
        reporter.warn(warning);
    }
    let box_kind = flags.back_end.or(settings.back_end).unwrap_or(BoxKind::Auto);
    backend::check_flags(flags, box_kind)?;
    let is_boxed = box_kind != BoxKind::None;
    // What a box lacks is of no concern to a run that has none.
    let box_reporter = if is_boxed { reporter } else { &Silent };
    warn_of_foreign_project(&project, box_reporter);
    let git = git_folders(machine, &project, box_reporter);
    let added = added_folders(machine, &project, &flags.add_dir)?;

    let (agent, program_name) = match choice.named {
        Some(named) => named,
        None => program::default_agent(machine, flags.tool.clone(), settings.tool.clone())?,
    };
    if let Some(argument) = agent.escaping_argument(&choice.args) {
        let message =
            format!("`{argument}` would have a server do the work, outside the box and the record");
        return Err(Error::usage(message).hint(format!(
            "leave out `{argument}`; to record that server, start it with the variables from `runpen attach`"
        )));
    }

    let added_writable = added.iter().filter(|root| root.kind == RootKind::Added);
    let mut writable: Vec<&Path> = added_writable.map(|root| root.path.path()).collect();
    writable.extend(git.as_ref().map(|git| &*git.common));
    writable.push(&project);
    let given = given_variables(machine, flags, &writable)?;
    let given_names = given.iter().map(|(name, _)| name.clone()).collect();
    let global = if is_boxed { variables::global(machine, reporter) } else { Vec::new() };
    let ssh_agent = flags.ssh_agent.then(|| backend::ssh_agent(machine)).transpose()?;
    let net = flags.net.or(settings.net).filter(|_| is_boxed).unwrap_or_default();
    if net == Net::Host {
        reporter.warn("the box has no network isolation: it can reach all that this machine can, its loopback included");
    }
    let access = Access {
        variables: [global, given].concat(),
        net,
        allowed_hosts: [&settings.allowed_hosts[..], &flags.allow_host].concat(),
        gateway: settings.gateway,
        ports: ports(&settings.ports, &flags.port, net),
    };

    let backend =
        backend::choose_backend(machine, flags, box_kind, &settings.image, &writable, reporter);
    if backend.is_err() && box_kind == BoxKind::Bwrap {
        // No image could supply the agent, so its absence is the first thing to mend.
        program::find(machine, cwd, agent, &program_name)?;
    }
    let backend = backend?;
    let is_attached = agent.kind() == AgentKind::Attached;
    let program = match backend.as_ref().and_then(|backend| backend.image()) {
        _ if is_attached => program_name.into(),
        Some(image) => program::find_in_image(machine, image, cwd, agent, &program_name)?,
        None => by_its_path_in(&project, program::find(machine, cwd, agent, &program_name)?),
    };
    let is_cwd_in_box =
        cwd.starts_with(&project) || added.iter().any(|root| cwd.starts_with(root.path.path()));
    let options = LiveOptions {
        agent,
        program,
        args: choice.args,
        cwd: if is_cwd_in_box { cwd.to_owned() } else { project.clone() },
        project,
        git,
        added,
        patterns: settings.patterns,
        backend,
        privilege: if flags.is_admin { Privilege::Admin } else { Privilege::User },
        access,
        ssh_agent,
        has_github_token: flags.gh,
        dot_env_except: (is_boxed && !flags.ignore_dot_env).then_some(given_names),
        shell: (!flags.no_shell && !is_attached).then_some(settings.shell),
        is_recorded: !flags.no_record,
        records_commands: !flags.no_shell,
        records_files: !flags.no_fs,
        output: Output::Inherited,
    };
    Ok(LiveConfig { options, quota: settings.quota })
}

/// The box's user stands for runpen's own user alone, so root's power over others' files does not go with it.
fn warn_of_foreign_project(project: &Path, reporter: &dyn Reporter) {
    let is_closed_to_box = |meta: std::fs::Metadata| meta.uid() != 0 && meta.mode() & 0o002 == 0;
    if rustix::process::getuid().is_root() && project.metadata().is_ok_and(is_closed_to_box) {
        reporter.warn("the project belongs to another user, so the agent cannot write to it; run runpen as that user");
    }
}

/// The project's git folders, if they are outside it and a box may have them.
fn git_folders(machine: &Machine, project: &Path, reporter: &dyn Reporter) -> Option<GitFolders> {
    match OutsideGit::of(project) {
        OutsideGit::None => None,
        OutsideGit::Confirmed(git) if why_not_mountable(machine, &git.common).is_none() => {
            Some(git)
        }
        OutsideGit::Confirmed(GitFolders { own: folder, .. }) | OutsideGit::Unconfirmed(folder) => {
            reporter.warn(&format!(
                "git will not work in the box: `.git` leads to a folder that does not lead back; if that is yours, \
                 run `git worktree repair` or add `--add-dir {}`",
                quoted(folder)
            ));
            None
        }
    }
}

/// The variables from `--gh` and `-e`.
fn given_variables(
    machine: &Machine,
    flags: &RunFlags,
    writable: &[&Path],
) -> Result<Vec<Variable>, Error> {
    let mut given = Vec::new();
    if flags.gh {
        given.push(variables::github_token(machine, writable)?);
    }
    for argument in &flags.env {
        given.push(variables::given(machine, argument)?);
    }
    Ok(given)
}

/// The ports to offer on the host. A flag wins over a setting for the same port of the host.
fn ports(from_settings: &[Port], from_flags: &[Port], net: Net) -> Vec<Port> {
    let mut ports = [from_settings, from_flags].concat();
    ports
        .retain(|port| !from_flags.iter().any(|flag| flag.on_host == port.on_host && flag != port));
    ports.sort_by_key(|port| port.on_host);
    ports.dedup();
    if net == Net::Host {
        // A server in the box is at its own port already.
        ports.retain(|port| port.on_host.port() != port.in_box);
    }
    ports
}

/// A folder on PATH may be a link into the project, and that link is not in the box.
fn by_its_path_in(project: &Path, program: PathBuf) -> PathBuf {
    let folder = program.parent().map(real_path).filter(|folder| folder.starts_with(project));
    match folder.zip(program.file_name()) {
        Some((folder, name)) => folder.join(name),
        None => program,
    }
}
