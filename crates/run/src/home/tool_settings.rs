//! Puts the filtered copies of the tools' settings where a box's tools look for them.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use runpen_files::real_path;
use runpen_host::{Machine, Reporter, first_few};
use runpen_proxy::{HostRule, Origin};
use runpen_sandbox::{MountSource, system_mounts};
use runpen_tool_settings::{Carried, CopiedFile, LeftOut, Request, carry};

use crate::host_setup::inventory::note_once;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::mounts::tools::Tools;
use crate::network::variables::{Variables, is_reserved_variable};

/// The subfolder of the run folder with the copies that are mounted over a path of the host's.
const AT_OWN_PATHS: &str = "settings";
const MAX_NAMED: usize = 3;

/// The copies that a box gets by way of its home, each with its path there.
#[derive(Default)]
pub struct HomeCopies {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Those in `~/.ssh`, by their names. They name the user's servers, and so are not stored.
    pub for_ssh: Vec<(PathBuf, Vec<u8>)>,
}

/// Filters the settings, and gives `launch` the copies that are outside the home. `env` has
/// the user's variables.
pub fn add_to(
    launch: &mut Launch,
    machine: &Machine,
    options: &LiveOptions,
    env: &Variables,
) -> (Carried, HomeCopies) {
    let access = &options.access;
    let mounted = LazyCell::new(|| mounted_paths(machine, launch));
    let is_in_root =
        |path: &Path| launch.folders.roots.iter().any(|root| path.starts_with(root.path.path()));
    // The private home covers what a mount above it would show.
    let shows = |mount: &PathBuf, path: &Path| {
        path.starts_with(mount)
            && !(path.starts_with(&machine.home) && machine.home.starts_with(mount))
    };
    let is_mounted = |path: &Path| mounted.iter().any(|mount| shows(mount, path));
    let mut writable = launch.folders.writable_paths();
    writable.extend(options.host.writable_files.iter().map(PathBuf::as_path));
    let carried = carry(&Request {
        reads_system_files: !machine.skips_managed_settings,
        project: Some(&options.project),
        writable: &writable,
        is_in_box: &|path| is_in_root(&real_path(path)) || is_mounted(path),
        box_variable: &|name| Some(launch.env.agent.get(name)?.lossy().into_owned()),
        is_decided: &|name| {
            is_reserved_variable(name)
                || access.variables.iter().any(|(given, _)| given == name)
                || access.secrets.iter().any(|rule| rule.name == name)
        },
        is_container: launch.image.is_some(),
        has_ssh_agent: options.ssh_agent.is_some(),
        lent_tokens: &Vec::from_iter(access.secrets.iter().map(|rule| rule.name.as_str())),
        logged_in_hosts: if options.has_github_token { &["github.com"] } else { &[] },
        ..Request::on_host(&access.carried_tools, env, &machine.home)
    });

    let mut copies = HomeCopies::default();
    let mut at_own_paths = Vec::new();
    // In a folder of the user's that is in the box, the tool finds the user's own file.
    for CopiedFile { in_box, text, .. } in
        carried.files.iter().filter(|file| !is_in_root(&file.in_box))
    {
        match in_box.strip_prefix(&machine.home) {
            Ok(path) if let Ok(name) = path.strip_prefix(".ssh") => {
                copies.for_ssh.push((name.into(), text.clone().into()))
            }
            // Nothing can be mounted on a link.
            _ if is_mounted(in_box) => {
                at_own_paths.extend(in_box.canonicalize().map(|real| (real, text)))
            }
            Ok(path) => copies.files.push((path.into(), text.clone().into())),
            Err(_) => at_own_paths.push((in_box.clone(), text)),
        }
    }
    at_own_paths.retain(|(path, _)| !is_in_root(path));
    for (path, text) in at_own_paths {
        launch.shims.files.push((format!("{AT_OWN_PATHS}{}", path.display()), text.into()));
    }
    (carried, copies)
}

/// The host's paths that the box has read-only, apart from its roots.
fn mounted_paths(machine: &Machine, launch: &Launch) -> Vec<PathBuf> {
    let mut mounts = Tools::of(machine, launch).mounts;
    if launch.image.is_none() {
        mounts.extend(system_mounts());
    }
    mounts
        .retain(|mount| matches!(mount.source, MountSource::ReadOnly(_) | MountSource::Symlink(_)));
    mounts.into_iter().map(|mount| mount.at).collect()
}

/// The copies that cover a file outside the box's home, each with that file's path.
pub fn at_own_paths(launch: &Launch) -> Vec<(PathBuf, Vec<u8>)> {
    // A stranger's launch must not choose where something is mounted.
    let files = launch.shims.files.iter().filter(|_| launch.lineage.imported.is_none());
    let copies = files.filter_map(|(name, text)| {
        let path = Path::new("/").join(Path::new(name).strip_prefix(AT_OWN_PATHS).ok()?);
        // The file may be gone by the time of a replay, and its folder is read-only.
        (launch.image.is_some() || path.is_file()).then(|| (path, text.bytes().to_vec()))
    });
    copies.collect()
}

/// From its second generation on, Yarn reads no proxy variable but its own. It exempts no host, so
/// plain HTTP goes that way only if a registry needs it: the box may have a server on its loopback.
pub fn lead_yarn_to_proxy(launch: &mut Launch, carried: &Carried) {
    let project = launch.folders.project();
    let is_used = ["yarn.lock", ".yarnrc.yml"].iter().any(|name| project.join(name).exists())
        || carried.files.iter().any(|file| file.in_box.ends_with(".yarnrc.yml"));
    let is_remote_http = |origin: &Origin| !origin.tls && !HostRule::from(origin).is_loopback();
    for (usual, is_needed) in
        [("HTTPS_PROXY", true), ("HTTP_PROXY", carried.registries.iter().any(is_remote_http))]
    {
        let Some(of_agent) = launch.env.agent.get(usual).filter(|_| is_used && is_needed).cloned()
        else {
            continue;
        };
        launch.env.agent.entry(format!("YARN_{usual}")).or_insert(of_agent);
        if let Some(of_commands) = launch.env.commands.get(usual).cloned() {
            launch.env.commands.insert(format!("YARN_{usual}"), of_commands);
        }
    }
}

/// Adds `copies` to the other files for the home. Where both have a file, it gets both texts.
pub fn merge_into(files: &mut Vec<(PathBuf, Vec<u8>)>, copies: Vec<(PathBuf, Vec<u8>)>) {
    for (path, text) in copies {
        match files.iter_mut().find(|(other, _)| *other == path) {
            Some((_, earlier)) => earlier.extend(text),
            None => files.push((path, text)),
        }
    }
}

/// Names what is left out and matters, unless this project's user has been told of just that before.
pub fn report_left_out(
    left_out: &[LeftOut],
    machine: &Machine,
    project: &Path,
    reporter: &dyn Reporter,
) {
    let lines: Vec<_> = left_out.iter().filter(|entry| entry.reason.matters()).collect();
    let note = match lines[..] {
        [] => return,
        [only] => format!("left out {only}"),
        _ => format!(
            "left out of your tools' settings: {}; `runpen doctor` says why, and how to let each in",
            first_few(lines.iter().map(|entry| entry.what.clone()), MAX_NAMED)
        ),
    };
    note_once(machine, project, &note, reporter);
}
