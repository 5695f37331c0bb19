//! Chooses a back end, and gets its image ready.
//!
//! Invariant: if no back end works, that is an error. A run never goes on with no box.

use std::path::Path;
use std::sync::Arc;

use runpen_files::find_program;
use runpen_host::{Error, ErrorKind, Machine, Reporter};
use runpen_store::StoredImage;

use crate::backend::Backend;
use crate::backends::bubblewrap::Bubblewrap;
use crate::backends::container::built_in_image::{BUILT_IN, Rebuild, ensure_built_in_image};
use crate::backends::container::engine::{Engine, EngineKind};
use crate::backends::container::recipe::Recipe;
use crate::backends::container::{Container, state_folder};

/// The back end that the user asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum BackendChoice {
    /// Bubblewrap if it works, else the first engine that does.
    Auto,
    Bubblewrap,
    Engine(EngineKind),
}

/// Which image a container gets, if the choice falls on one.
pub struct ImageOptions {
    /// An image to use in place of the built-in one.
    pub name: Option<String>,
    pub recipe: Recipe,
    /// Build the built-in image again, even if it is fresh.
    pub rebuild: bool,
    pub update: ImageUpdate,
    /// The programs to look for in the image. For a name that ends in `?`, its version is asked too.
    pub programs: Vec<String>,
}

/// Whether an image may be built or fetched, which can take minutes.
#[derive(Clone, Copy, PartialEq)]
pub enum ImageUpdate {
    AsNeeded,
    Never,
}

/// The back end for a new run. `writable` are the folders that the box will be able to write, in
/// which no program is trusted.
pub fn choose_backend(
    machine: &Machine,
    choice: BackendChoice,
    image: &ImageOptions,
    writable: &[&Path],
    reporter: &dyn Reporter,
) -> Result<Arc<dyn Backend>, Error> {
    let engine = match choice {
        BackendChoice::Bubblewrap => return Ok(Arc::new(Bubblewrap::find(machine, writable)?)),
        BackendChoice::Engine(kind) => Engine::find(kind, &machine.env, writable)?,
        BackendChoice::Auto if image.name.is_some() || image.rebuild => {
            first_engine(machine, writable, None)?
        }
        BackendChoice::Auto => match usable_bubblewrap(machine, writable) {
            Ok(bubblewrap) => return Ok(Arc::new(bubblewrap)),
            Err(error) => {
                let engine = first_engine(machine, writable, Some(&error))?;
                let fix = error
                    .hints()
                    .first()
                    .map(|hint| format!("; bubblewrap starts much sooner: {hint}"));
                let name = engine.kind.name();
                reporter.warn(&format!("using {name}, since {error}{}", fix.unwrap_or_default()));
                engine
            }
        },
    };
    let name = image.name.as_deref().unwrap_or(BUILT_IN);
    let id = match (image.update, &image.name) {
        (ImageUpdate::Never, _) => engine.image_id(name).unwrap_or_default(),
        (ImageUpdate::AsNeeded, Some(name)) => engine.pull_if_missing(name)?,
        (ImageUpdate::AsNeeded, None) => {
            let rebuild = if image.rebuild { Rebuild::Always } else { Rebuild::IfStale };
            ensure_built_in_image(
                &engine,
                &image.recipe,
                rebuild,
                &state_folder(machine),
                reporter,
            )?
        }
    };
    let identity = StoredImage { engine: engine.kind.name().into(), name: name.into(), id };
    Ok(Arc::new(Container::new(machine, engine, identity, &image.programs)?))
}

/// The container that a run was recorded in, or as near to it as there is. `programs` are as in
/// [`ImageOptions`].
pub fn recorded_container(
    machine: &Machine,
    mut image: StoredImage,
    programs: &[String],
    writable: &[&Path],
    reporter: &dyn Reporter,
) -> Result<Arc<dyn Backend>, Error> {
    let kind = EngineKind::ALL.into_iter().find(|kind| kind.name() == image.engine);
    let engine = Engine::find(kind.unwrap_or(EngineKind::Docker), &machine.env, writable)?;
    if engine.image_id(&image.id).is_none() {
        let name = &image.name;
        image.id = engine.image_id(name).ok_or_else(|| {
            Error::not_found(format!("the run's image `{name}` is gone"))
                .hint("pull or build it again")
        })?;
        reporter.note(&format!("the run's own image is gone, so today's `{name}` was used"));
    }
    Ok(Arc::new(Container::new(machine, engine, image, programs)?))
}

/// Finds bubblewrap. Where an engine could take its place, it also checks that a box can start.
pub fn usable_bubblewrap(machine: &Machine, writable: &[&Path]) -> Result<Bubblewrap, Error> {
    let bubblewrap = Bubblewrap::find(machine, writable)?;
    let is_installed =
        |kind: &EngineKind| find_program(kind.name(), machine.search_path()).is_some();
    if !EngineKind::ALL.iter().any(is_installed) {
        return Ok(bubblewrap);
    }
    // The check costs as much as starting a box, so it is done once for each boot.
    let checked_boot = machine.state.join("bubblewrap-works");
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
    if boot.is_none() || std::fs::read(&checked_boot).ok() != boot {
        bubblewrap.probe(&bubblewrap.minimal_plan(machine)?)?;
        let _ = runpen_files::create_private_dir(&machine.state)
            .and_then(|()| std::fs::write(checked_boot, boot.unwrap_or_default()));
    }
    Ok(bubblewrap)
}

/// The first engine that works. Otherwise the error says why no back end does, starting with
/// `bubblewrap_error`.
fn first_engine(
    machine: &Machine,
    writable: &[&Path],
    bubblewrap_error: Option<&Error>,
) -> Result<Engine, Error> {
    let mut engine_errors = Vec::new();
    for kind in EngineKind::ALL {
        match Engine::find(kind, &machine.env, writable) {
            Ok(engine) => return Ok(engine),
            Err(error) => engine_errors.push(error),
        }
    }
    let errors = bubblewrap_error.into_iter().chain(&engine_errors);
    let messages: Vec<_> = errors.clone().map(Error::to_string).collect();
    let hints: Vec<_> = errors.flat_map(Error::hints).cloned().collect();
    Err(Error::new(ErrorKind::Sandbox, messages.join("; ")).hint(hints.join("\nor: ")))
}
