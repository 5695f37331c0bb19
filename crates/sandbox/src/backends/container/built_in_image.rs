//! Builds the built-in image, and decides when it must be built again.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use runpen_files::{Dir, create_private_dir};
use runpen_host::{Error, ErrorKind, Reporter};

use crate::backends::container::engine::Engine;
use crate::backends::container::recipe::Recipe;
use crate::hash::short_hash;

pub const BUILT_IN: &str = "localhost/runpen:latest";
const RECIPE_LABEL: &str = "runpen.recipe";
const BUILT_LABEL: &str = "runpen.built";
/// The subfolder that the engine builds from.
const BUILD_CONTEXT: &str = "recipe";
const MAX_AGE: Duration = Duration::from_hours(48);
/// After a refresh has failed, runs are not held up by another for this long.
const RETRY_AFTER: Duration = Duration::from_hours(1);
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
const NOT_REFRESHED: &str =
    "the image could not be refreshed, so the old one is used; to try again, add `--rebuild`";

#[derive(Clone, Copy, PartialEq)]
pub enum Rebuild {
    /// Only if the image is old, or its recipe has changed.
    IfStale,
    /// In any case, and with no cached layer.
    Always,
}

/// The built-in image as the engine has it now.
struct ExistingImage {
    id: String,
    recipe_hash: String,
    age: Duration,
}

impl ExistingImage {
    fn find(engine: &Engine) -> Option<Self> {
        let format = format!(
            r#"{{{{.Id}}}} {{{{index .Config.Labels "{RECIPE_LABEL}"}}}} {{{{index .Config.Labels "{BUILT_LABEL}"}}}}"#
        );
        let answer = engine.inspect_image(BUILT_IN, &format)?;
        let mut fields = answer.split(' ');
        let id = fields.next().filter(|id| !id.is_empty())?.to_owned();
        let recipe_hash = fields.next().unwrap_or_default().to_owned();
        let built_at = fields.next().and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
        let age = since_epoch().saturating_sub(Duration::from_secs(built_at));
        Some(Self { id, recipe_hash, age })
    }
}

/// The id of the built-in image, which is built if need be. `folder` is for the recipe and the lock.
pub fn ensure_built_in_image(
    engine: &Engine,
    recipe: &Recipe,
    rebuild: Rebuild,
    folder: &Path,
    reporter: &dyn Reporter,
) -> Result<String, Error> {
    let _lock = lock_builds(folder, reporter).map_err(cannot_prepare)?;
    let name = engine.kind.name();
    let hash = recipe.hash();
    let failure_marker = folder.join(format!("{name}-failed-{hash}"));
    let existing = ExistingImage::find(engine);
    let announcement = match &existing {
        None => &format!("building the image for {name}; this takes some minutes, once"),
        Some(_) if rebuild == Rebuild::Always => "building the image again, as `--rebuild` asks",
        Some(image) if image.recipe_hash == hash && image.age < MAX_AGE => {
            return Ok(image.id.clone());
        }
        Some(image) if has_just_failed(&failure_marker) => {
            reporter.warn(NOT_REFRESHED);
            return Ok(image.id.clone());
        }
        Some(image) if image.recipe_hash == hash => {
            "updating the image's agents, which are over 48 hours old"
        }
        Some(_) => "building the image again, since its recipe has changed",
    };
    reporter.note(announcement);

    write_build_context(recipe, folder).map_err(cannot_prepare)?;
    if engine.run_with_progress(&build_arguments(engine, &hash, rebuild, folder)) {
        let _ = std::fs::remove_file(&failure_marker);
        // Only now: after a failure, the next try goes on from the dangling layers.
        remove_unused_images(engine, folder);
    } else {
        let _ = std::fs::write(&failure_marker, "");
        if existing.is_some() {
            reporter.warn(NOT_REFRESHED);
        }
    }
    engine.image_id(BUILT_IN).ok_or_else(|| {
        Error::new(ErrorKind::Sandbox, "the image could not be built; the cause is above").hint(
            "behind a company proxy, set `image.ca` in runpen's config.toml; \
             `image.base` and `image.without` avoid a step that fails",
        )
    })
}

/// Keeps any build from removing the image `id` while the result lasts. The engine spares only an image
/// that has a container, and a run has none before its start and between its boxes.
pub(super) fn mark_in_use(folder: &Path, id: &str) -> io::Result<File> {
    create_private_dir(folder)?;
    let lock = File::create(in_use_lock(folder, id))?;
    lock.lock_shared()?;
    Ok(lock)
}

fn in_use_lock(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("in-use-{}", short_hash(id.trim_start_matches("sha256:").as_bytes())))
}

/// Removes runpen's own dangling images. One that is in use goes after a later build.
fn remove_unused_images(engine: &Engine, folder: &Path) {
    let filters = ["--filter=dangling=true", "--filter=label=runpen=image"];
    let ids = engine.output(&[&["images", "--quiet", "--no-trunc"], &filters[..]].concat());
    for id in ids.unwrap_or_default().lines() {
        let lock_file = in_use_lock(folder, id);
        if let Ok(lock) = File::create(&lock_file)
            && lock.try_lock().is_ok()
            && engine.output(&["rmi", id]).is_ok()
        {
            let _ = std::fs::remove_file(lock_file);
        }
    }
}

/// Waits until no other run is checking or building the image. The returned file holds the lock.
fn lock_builds(folder: &Path, reporter: &dyn Reporter) -> io::Result<File> {
    create_private_dir(folder)?;
    let lock = File::create(folder.join("build.lock"))?;
    if lock.try_lock().is_err() {
        reporter.note("waiting for another run, which is checking or building the image");
        lock.lock()?;
    }
    Ok(lock)
}

fn has_just_failed(failure_marker: &Path) -> bool {
    let failed_at = failure_marker.metadata().and_then(|meta| meta.modified());
    failed_at.is_ok_and(|time| time.elapsed().unwrap_or_default() < RETRY_AFTER)
}

fn write_build_context(recipe: &Recipe, folder: &Path) -> io::Result<()> {
    let context = Dir::open(folder)?.make_dir(BUILD_CONTEXT)?;
    context.write("Dockerfile", recipe.dockerfile().as_bytes(), 0o644)?;
    context.write("ca.pem", &recipe.certificates, 0o644)
}

fn build_arguments(
    engine: &Engine,
    recipe_hash: &str,
    rebuild: Rebuild,
    folder: &Path,
) -> Vec<String> {
    let now = since_epoch();
    let mut args = vec![
        "build".into(),
        "--force-rm".into(),
        "--network=host".into(),
        format!("--tag={BUILT_IN}"),
        format!("--build-arg=AGENTS_AT={}", now.as_nanos()),
        format!("--label={RECIPE_LABEL}={recipe_hash}"),
        format!("--label={BUILT_LABEL}={}", now.as_secs()),
    ];
    if rebuild == Rebuild::Always {
        args.push("--no-cache".into());
    }
    for variable in PROXY_VARIABLES {
        if engine.has_variable(variable) {
            args.push(format!("--build-arg={variable}"));
        }
    }
    args.push(folder.join(BUILD_CONTEXT).to_string_lossy().into_owned());
    args
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn cannot_prepare(error: io::Error) -> Error {
    Error::new(ErrorKind::Sandbox, "the box did not start: cannot prepare the image's recipe")
        .cause(error)
}
