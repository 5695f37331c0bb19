//! Resolves the options that choose the box, and those that make sense only in one.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::NAMED;
use runpen_host::{Error, ErrorKind, Machine, Reporter};
use runpen_sandbox::{Backend, BackendChoice, EngineKind, ImageOptions, ImageUpdate, Recipe};

use crate::flags::{BoxKind, RunFlags};
use crate::settings::ImageSettings;

pub fn check_flags(options: &RunFlags, back_end: BoxKind) -> Result<(), Error> {
    let for_container = [
        ("--image", options.image.is_some()),
        ("--rebuild", options.rebuild),
        ("--admin", options.is_admin),
    ];
    let for_box = [
        ("--net", options.net.is_some()),
        ("-p", !options.port.is_empty()),
        ("--ssh-agent", options.ssh_agent),
        ("--gh", options.gh),
    ];
    let first = |all: &[(&'static str, bool)]| {
        all.iter().find(|(_, is_given)| *is_given).map(|(option, _)| *option)
    };
    match (back_end, first(&for_container), first(&for_box)) {
        (BoxKind::Bwrap | BoxKind::None, Some(option), _) => Err(needs_container(option)),
        (BoxKind::None, _, Some(option)) => {
            Err(Error::not_found(format!("`{option}` is for a box, and this run has none"))
                .hint(format!("leave out `{option}`, or `--box none`")))
        }
        _ => Ok(()),
    }
}

fn needs_container(option: &str) -> Error {
    Error::usage(format!("`{option}` needs a container"))
        .hint("add `--box docker` or `--box podman`")
}

/// `None` for no box. Unless this is a dry run, a container's image is built or fetched if need be.
pub fn choose_backend(
    machine: &Machine,
    options: &RunFlags,
    back_end: BoxKind,
    image: &ImageSettings,
    writable: &[&Path],
    reporter: &dyn Reporter,
) -> Result<Option<Arc<dyn Backend>>, Error> {
    let choice = match back_end {
        BoxKind::None => return Ok(None),
        BoxKind::Auto => BackendChoice::Auto,
        BoxKind::Bwrap => BackendChoice::Bubblewrap,
        BoxKind::Docker => BackendChoice::Engine(EngineKind::Docker),
        BoxKind::Podman => BackendChoice::Engine(EngineKind::Podman),
    };
    let read = |file: PathBuf| {
        let file = file
            .strip_prefix("~")
            .map_or(machine.config.join(&file), |rest| machine.home.join(rest));
        std::fs::read(&file).map_err(|error| {
            Error::new(
                ErrorKind::Settings,
                format!("cannot read `image.ca`, `{}`: {error}", file.display()),
            )
            .hint("name a file of certificates in PEM")
        })
    };
    let agents = NAMED.iter().filter(|it| !image.without.iter().any(|name| name == it.name()));
    let recipe = Recipe {
        agents: agents.filter_map(|it| it.profile().install_command).map(str::to_owned).collect(),
        base: image.base.clone().unwrap_or(Recipe::DEFAULT_BASE.into()),
        certificates: image.ca.clone().map(read).transpose()?.unwrap_or_default(),
        without: image.without.clone(),
    };
    let image = ImageOptions {
        name: options.image.clone(),
        recipe,
        rebuild: options.rebuild,
        update: if options.dry_run { ImageUpdate::Never } else { ImageUpdate::AsNeeded },
        programs: runpen_run::agent_programs(),
    };
    let backend = runpen_sandbox::choose_backend(machine, choice, &image, writable, reporter)?;
    if options.is_admin && backend.image().is_none() {
        return Err(needs_container("--admin"));
    }
    Ok(Some(backend))
}

pub fn ssh_agent(machine: &Machine) -> Result<PathBuf, Error> {
    let socket = machine.env.get("SSH_AUTH_SOCK").map(PathBuf::from);
    socket.filter(|it| it.metadata().is_ok_and(|it| it.file_type().is_socket())).ok_or_else(|| {
        Error::not_found("there is no ssh-agent to forward: `SSH_AUTH_SOCK` names no socket")
            .hint("eval \"$(ssh-agent)\" && ssh-add")
    })
}
