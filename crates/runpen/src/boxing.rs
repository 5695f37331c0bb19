//! Resolves the options that choose the box, and those that make sense only in one.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use runpen_agents::NAMED;
use runpen_run::{Container, Error, ImageWish, Machine, Voice, WallWish, choose_container};
use runpen_sandbox::{EngineKind, Recipe};

use crate::args::{BackEnd, RunOptions};
use crate::output;
use crate::settings::Image;

pub fn check(options: &RunOptions, back_end: BackEnd) -> Result<(), Error> {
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
        (BackEnd::Bwrap | BackEnd::None, Some(option), _) => Err(needs_container(option)),
        (BackEnd::None, _, Some(option)) => {
            Err(Error::new(format!("`{option}` is for a box, and this run has none"))
                .hint(format!("leave out `{option}`, or `--box none`")))
        }
        _ => Ok(()),
    }
}

fn needs_container(option: &str) -> Error {
    Error::new(format!("`{option}` needs a container")).hint("add `--box docker` or `--box podman`")
}

/// `None` for bubblewrap, or for no box.
pub fn container(
    machine: &Machine,
    options: &RunOptions,
    back_end: BackEnd,
    image: Image,
    writable: &[&Path],
) -> Result<Option<Container>, Error> {
    let wish = match back_end {
        BackEnd::None => return Ok(None),
        BackEnd::Auto => WallWish::Auto,
        BackEnd::Bwrap => WallWish::Bubblewrap,
        BackEnd::Docker => WallWish::Engine(EngineKind::Docker),
        BackEnd::Podman => WallWish::Engine(EngineKind::Podman),
    };
    let read = |file: PathBuf| {
        let file = file
            .strip_prefix("~")
            .map_or(machine.config.join(&file), |rest| machine.home.join(rest));
        std::fs::read(&file).map_err(|error| {
            Error::new(format!("cannot read `image.ca`, `{}`: {error}", file.display()))
                .hint("name a file of certificates in PEM")
        })
    };
    let agents = NAMED.iter().filter(|it| !image.without.iter().any(|name| name == it.name()));
    let recipe = Recipe {
        agents: agents.filter_map(|it| it.install_command()).map(str::to_owned).collect(),
        base: image.base.unwrap_or(Recipe::DEFAULT_BASE.into()),
        certificates: image.ca.map(read).transpose()?.unwrap_or_default(),
        without: image.without,
    };
    let image = ImageWish {
        name: options.image.clone(),
        recipe,
        rebuilds: options.rebuild,
        is_dry: options.dry_run,
    };
    match choose_container(
        machine,
        wish,
        &image,
        writable,
        &Voice { note: &output::note, warn: &output::warning },
    )? {
        None if options.is_admin => Err(needs_container("--admin")),
        container => Ok(container),
    }
}

pub fn ssh_agent(machine: &Machine) -> Result<PathBuf, Error> {
    let socket = machine.env.get("SSH_AUTH_SOCK").map(PathBuf::from);
    socket.filter(|it| it.metadata().is_ok_and(|it| it.file_type().is_socket())).ok_or_else(|| {
        Error::new("there is no ssh-agent to forward: `SSH_AUTH_SOCK` names no socket")
            .hint("eval \"$(ssh-agent)\" && ssh-add")
    })
}
