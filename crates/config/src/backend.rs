//! Chooses the back end from the flags and the settings, and refuses flags that do not fit it.

use std::path::Path;
use std::sync::Arc;

use runpen_host::{Error, Machine, Reporter, Silent};
use runpen_sandbox::{Backend, BackendChoice, EngineKind, ImageOptions, ImageUpdate};

use crate::flags::{BoxKind, RunFlags};
use crate::settings::{ImageSettings, load_user_file};

/// Refuses a flag that this kind of box, or a run with no box, cannot honour.
pub fn check_flags(flags: &RunFlags, box_kind: BoxKind) -> Result<(), Error> {
    let container_flag = first_given(&[
        ("--image", flags.image.is_some()),
        ("--rebuild", flags.rebuild),
        ("--admin", flags.is_admin),
    ]);
    let box_flag = first_given(&[
        ("--net", flags.net.is_some()),
        ("-p", !flags.port.is_empty()),
        ("--device", !flags.device.is_empty()),
        ("--ssh-agent", flags.ssh_agent),
        ("--gh", flags.gh),
        ("--secret", !flags.secret.is_empty()),
    ]);
    if matches!(box_kind, BoxKind::Bwrap | BoxKind::None)
        && let Some(flag) = container_flag
    {
        return Err(needs_container(flag));
    }
    if box_kind == BoxKind::None
        && let Some(flag) = box_flag
    {
        return Err(Error::usage(format!("`{flag}` is for a box, and this run has none"))
            .hint(format!("leave out `{flag}`, or `--box none`")));
    }
    Ok(())
}

fn first_given(flags: &[(&'static str, bool)]) -> Option<&'static str> {
    flags.iter().find(|(_, is_given)| *is_given).map(|(flag, _)| *flag)
}

fn needs_container(flag: &str) -> Error {
    Error::usage(format!("`{flag}` needs a container")).hint("add `--box docker` or `--box podman`")
}

/// `None` for no box.
fn backend_choice(box_kind: BoxKind) -> Option<BackendChoice> {
    match box_kind {
        BoxKind::None => None,
        BoxKind::Auto => Some(BackendChoice::Auto),
        BoxKind::Bwrap => Some(BackendChoice::Bubblewrap),
        BoxKind::Docker => Some(BackendChoice::Engine(EngineKind::Docker)),
        BoxKind::Podman => Some(BackendChoice::Engine(EngineKind::Podman)),
    }
}

/// The run's back end, or `None` for no box. Unless this is a dry run, a container's image is built
/// or fetched if need be.
pub fn choose_backend(
    machine: &Machine,
    flags: &RunFlags,
    box_kind: BoxKind,
    image: &ImageSettings,
    writable: &[&Path],
    reporter: &dyn Reporter,
) -> Result<Option<Arc<dyn Backend>>, Error> {
    let Some(choice) = backend_choice(box_kind) else { return Ok(None) };
    let image = ImageOptions {
        name: flags.image.clone(),
        recipe: image.recipe(machine)?,
        rebuild: flags.rebuild,
        update: if flags.dry_run { ImageUpdate::Never } else { ImageUpdate::AsNeeded },
        programs: runpen_run::agent_programs(),
    };
    let backend = runpen_sandbox::choose_backend(machine, choice, &image, writable, reporter)?;
    if flags.is_admin && backend.image().is_none() {
        return Err(needs_container("--admin"));
    }
    Ok(Some(backend))
}

/// The container in which to replay or fork a run that had none, where bubblewrap does not work. Its
/// engine and image are those that a live run in `project` would get.
pub fn fallback_backend(
    machine: &Machine,
    project: &Path,
    writable: &[&Path],
    reporter: &dyn Reporter,
) -> Result<Arc<dyn Backend>, Error> {
    let settings = load_user_file(machine, Some(project), &Silent)?;
    let choice = settings.box_kind.and_then(backend_choice).unwrap_or(BackendChoice::Auto);
    let image = ImageOptions {
        name: settings.image.name.clone(),
        recipe: settings.image.recipe(machine)?,
        rebuild: false,
        update: ImageUpdate::AsNeeded,
        programs: runpen_run::agent_programs(),
    };
    runpen_sandbox::choose_backend(machine, choice, &image, writable, reporter)
}
