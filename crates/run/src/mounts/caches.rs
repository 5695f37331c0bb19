//! What lasts from one of a project's boxes to the next: package caches, shell history and, in a
//! container, the project's own environments. The host's tools never read any of it.

use std::io;
use std::path::{Path, PathBuf};

use runpen_audit::NewCaches;
use runpen_files::{Dir, copy_tree, create_private_dir, remove_tree};
use runpen_host::state_layout::{self, project_folder};
use runpen_sandbox::{Backend, Image, Mount, MountSource};
use runpen_store::{Hash, StoredBranch};

use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::mounts::overlay::{Writes, overlay_or_copy};
use crate::mounts::{host_caches, lasting_caches};

/// Where the folder of caches is in the box.
pub const IN_BOX: &str = runpen_sandbox::PACKAGE_CACHES;
/// The one persistent folder that is only a cache, and that branches therefore share.
const PNPM_STORE: &str = "pnpm-store";
/// The files by which a Python project is known.
const PYTHON_MARKERS: [&str; 5] =
    ["pyproject.toml", "requirements.txt", "setup.py", "Pipfile", "uv.lock"];
/// Shell code that makes the virtual environment, unless a whole and working one is there. Boxes that
/// start together take turns, if the image has `flock`. Any box can hold that lock, so the wait has a limit.
const MAKE_VENV: &str = r#"(
PATH=${PATH#"$VIRTUAL_ENV/bin:"}
unfinished=${VIRTUAL_ENV:?}/.unfinished
is_whole() { "$VIRTUAL_ENV/bin/python" -c '' && [ ! -e "$unfinished" ]; }
is_whole && exit
exec 9<"$VIRTUAL_ENV"
timeout 120 flock 9
is_whole && exit
: >"$unfinished"
rm -rf "$VIRTUAL_ENV"/*
python3 -m venv "$VIRTUAL_ENV" || uv venv --allow-existing "$VIRTUAL_ENV"
rm "$unfinished"
)"#;

/// The folder in runpen's `state` that has all that persists among this project's boxes.
pub fn project_state(state: &Path, launch: &Launch) -> PathBuf {
    project_folder(state, launch.folders.project())
}

/// Where a container has a Python project's environment.
pub fn container_venv(project: &Path, home: &Path) -> Option<PathBuf> {
    PYTHON_MARKERS.iter().any(|name| project.join(name).exists()).then(|| home.join(".venv"))
}

/// Decides which of the project's folders get the box's own in their place, and sets what tools need.
/// Returns the files that those tools need in the home.
pub fn add_persistent_dirs(launch: &mut Launch, image: Option<&Image>) -> Vec<(PathBuf, Vec<u8>)> {
    let project = launch.folders.project().to_owned();
    let mut home_files = Vec::new();
    if ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| project.join(name).exists()) {
        let store = pnpm_store(launch, &project);
        let quoted = serde_json::Value::from(store.to_string_lossy());
        home_files
            .push((".config/pnpm/rc".into(), format!("store-dir={}\n", store.display()).into()));
        home_files
            .push((".config/pnpm/config.yaml".into(), format!("storeDir: {quoted}\n").into()));
        launch.folders.persistent_dirs.push((PNPM_STORE.into(), store.into()));
    }
    let Some(image) = image else { return home_files };
    let image_hash = Hash::of(image.identity.name.as_bytes()).short();
    if let Some(venv) = container_venv(&project, &launch.folders.home) {
        add_venv(launch, &format!("venv-{image_hash}"), &venv);
    }
    // Native modules that were built for one C library do not load with the other.
    let modules = project.join("node_modules");
    if project.join("package.json").exists()
        && image.contents.has_musl != runpen_guest::has_musl()
        && !modules.is_symlink()
    {
        launch.folders.persistent_dirs.push((format!("node_modules-{image_hash}"), modules.into()));
    }
    home_files
}

/// Mounts the persistent folder `name` at `venv`, and over the host's environments in the project.
fn add_venv(launch: &mut Launch, name: &str, venv: &Path) {
    for in_project in [".venv", "venv"] {
        let host_venv = launch.folders.project().join(in_project);
        if !host_venv.is_symlink() && host_venv.join("pyvenv.cfg").exists() {
            launch.folders.persistent_dirs.push((name.into(), host_venv.into()));
        }
    }
    launch.folders.persistent_dirs.push((name.into(), venv.into()));
    for variable in ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"] {
        launch.env.agent.insert(variable.into(), venv.into());
    }
    let prelude = launch.program.prelude.take().unwrap_or_default();
    launch.program.prelude = Some(format!("{MAKE_VENV}\n{prelude}"));
}

/// pnpm purges `node_modules` if its store has moved, so the box's store is at the path of the host's.
fn pnpm_store(launch: &Launch, project: &Path) -> PathBuf {
    let manifest = Dir::open(project)
        .and_then(|dir| dir.read("node_modules/.modules.yaml", 64 << 20))
        .unwrap_or_default();
    let manifest = String::from_utf8_lossy(&manifest);
    let setting = manifest
        .lines()
        .find_map(|line| line.trim().trim_start_matches('"').strip_prefix("storeDir"));
    if let Some(setting) = setting
        && let Some(store) = Path::new(setting.trim_matches(['"', '\'', ':', ' ', ','])).parent()
        && may_be_pnpm_store(store, launch)
    {
        return store.into();
    }
    tool_home(launch, "PNPM_HOME", ".local/share/pnpm").join("store")
}

/// The box can write pnpm's manifest, so the path in it must not be a place that is anything else.
fn may_be_pnpm_store(path: &Path, launch: &Launch) -> bool {
    let mut roots = launch.folders.roots.iter().map(|root| root.path.path());
    path.is_absolute()
        && path.iter().all(|part| part != "..")
        && (path.ends_with("store") || path.ends_with(".pnpm-store"))
        && roots.all(|root| !root.starts_with(path) && !path.starts_with(root))
}

/// The folder that the agent's `variable` names, or else `default` in the home.
fn tool_home(launch: &Launch, variable: &str, default: &str) -> PathBuf {
    match launch.env.agent.get(variable) {
        Some(folder) => folder.path().into(),
        None => launch.folders.home.join(default),
    }
}

/// The mounts of the caches and the persistent folders, and what of the home is to join the caches after
/// the run. `others` are the box's other mounts.
pub fn mounts(
    launch: &Launch,
    context: RunContext<'_>,
    backend: &dyn Backend,
    writes: Writes,
    others: &[Mount],
) -> io::Result<(Vec<Mount>, NewCaches)> {
    let source_of = |name: &str, folder: PathBuf| match writes {
        Writes::Last => Ok(MountSource::Writable(folder)),
        Writes::AreDropped => overlay_or_copy(context, backend, name, folder),
    };
    let project_state = project_state(&context.machine.state, launch);
    let folder = project_state.join(state_layout::CACHES);
    create_private_dir(&folder)?;
    // The quota removes no cache of a project while this lock is held.
    context.scratch.share_lock_on(&project_state)?;
    let layers = host_caches::layers::mounts(context, launch, backend, writes, others)?;
    let (mut mounts, new_caches) =
        lasting_caches::links(context, launch, &folder, &layers, others)?;
    mounts.push(Mount::new(IN_BOX, source_of("caches", folder)?));
    for (name, at) in &launch.folders.persistent_dirs {
        if layers.iter().any(|layer| layer.at == at.path()) {
            continue;
        }
        // These folders are side by side and never inside a mount, so no box can swap one for a link.
        let mut folder = project_state.join("own").join(name);
        if let Some(branch) = launch.lineage.branch.as_ref().filter(|branch| branch.exists())
            && name != PNPM_STORE
        {
            folder = copy_for_branch(&folder, branch)?;
        }
        create_private_dir(&folder)?;
        mounts.push(Mount::new(at.path(), source_of(name, folder)?));
    }
    mounts.extend(layers);
    Ok((mounts, new_caches))
}

/// A branch's own copy of the environment in `folder`, which is made when it is first needed.
fn copy_for_branch(folder: &Path, branch: &StoredBranch) -> io::Result<PathBuf> {
    let name = folder.file_name().unwrap_or_default();
    let branch_folder = branch.folder().ok_or(io::ErrorKind::NotFound)?;
    let copy = branch_folder.join("own").join(name);
    let turn = std::fs::File::open(branch_folder)?;
    turn.lock()?;
    if !copy.exists() && folder.exists() {
        let drafts = branch_folder.join("drafts");
        remove_tree(&drafts)?;
        create_private_dir(&drafts)?;
        create_private_dir(&branch_folder.join("own"))?;
        copy_tree(&Dir::open(&folder.with_file_name(""))?, &Dir::open(&drafts)?, name)?;
        fs_err::rename(drafts.join(name), &copy)?;
    }
    Ok(copy)
}
