//! What lasts from one of a project's boxes to the next: package caches, shell history and, in a
//! container, the project's own environments. The host's tools never read any of it.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir};
use runpen_sandbox::{Image, Mount, MountSource};
use runpen_store::Hash;

use crate::launch::state::Launch;

/// Where the folder is in the box.
pub const IN_BOX: &str = "/run/runpen-cache";
/// Each one's name in the folder, and where in the home its tool looks for it.
const CACHES: [(&str, &str); 9] = [
    ("npm", ".npm"),
    ("pnpm", ".cache/pnpm"),
    ("corepack", ".cache/node"),
    ("yarn", ".cache/yarn"),
    ("yarn-berry", ".yarn/berry"),
    ("pip", ".cache/pip"),
    ("uv", ".cache/uv"),
    ("maven", ".m2"),
    ("gradle", ".gradle"),
];
const PYTHON_SIGNS: [&str; 5] =
    ["pyproject.toml", "requirements.txt", "setup.py", "Pipfile", "uv.lock"];

pub fn project_state(state: &Path, launch: &Launch) -> PathBuf {
    let project = launch.folders.project().as_os_str().as_encoded_bytes();
    state.join("projects").join(Hash::of(project).short())
}

/// Where a container has a Python project's environment.
pub fn container_venv(project: &Path, home: &Path) -> Option<PathBuf> {
    PYTHON_SIGNS.iter().any(|it| project.join(it).exists()).then(|| home.join(".venv"))
}

/// Decides which of the project's folders get the box's own in their place, and sets what tools need.
/// Gives files for the home.
pub fn add_persistent_dirs(launch: &mut Launch, image: Option<&Image>) -> Vec<(PathBuf, Vec<u8>)> {
    let project = launch.folders.project().to_owned();
    let has = |name: &&str| project.join(name).exists();
    let mut files = Vec::new();
    if ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(has) {
        let store = pnpm_store(launch, &project);
        let word = serde_json::Value::from(store.to_string_lossy());
        files.push((".config/pnpm/rc".into(), format!("store-dir={}\n", store.display()).into()));
        files.push((".config/pnpm/config.yaml".into(), format!("storeDir: {word}\n").into()));
        launch.folders.persistent_dirs.push(("pnpm-store".into(), store.into()));
    }
    let Some(container) = image else { return files };
    let image = Hash::of(container.identity.name.as_bytes()).short();
    if let Some(venv) = container_venv(&project, launch.folders.home.as_path()) {
        let name = format!("venv-{image}");
        let of_host = [".venv", "venv"]
            .map(|it| project.join(it))
            .into_iter()
            .filter(|it| !it.is_symlink() && it.join("pyvenv.cfg").exists());
        launch
            .folders
            .persistent_dirs
            .extend(of_host.chain([venv.clone()]).map(|at| (name.clone(), at.into())));
        launch.env.agent.extend(
            ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].map(|name| (name.into(), (&venv).into())),
        );
        let make = r#"("$VIRTUAL_ENV/bin/python" -c '' || python3 -m venv --clear "$VIRTUAL_ENV" || uv venv --allow-existing "$VIRTUAL_ENV")"#;
        launch.program.prelude =
            Some(format!("{make}\n{}", launch.program.prelude.take().unwrap_or_default()));
    }
    let modules = project.join("node_modules");
    if has(&"package.json")
        && container.contents.has_musl != runpen_guest::has_musl()
        && !modules.is_symlink()
    {
        launch.folders.persistent_dirs.push((format!("node_modules-{image}"), modules.into()));
    }
    files
}

/// pnpm purges `node_modules` if its store has moved, so the box's is at the path of the host's.
fn pnpm_store(launch: &Launch, project: &Path) -> PathBuf {
    let record = Dir::open(project)
        .and_then(|it| it.read("node_modules/.modules.yaml", 64 << 20))
        .unwrap_or_default();
    let record = String::from_utf8_lossy(&record);
    let line = record
        .lines()
        .find_map(|line| line.trim().trim_start_matches('"').strip_prefix("storeDir"));
    let recorded =
        line.and_then(|it| Path::new(it.trim_matches(['"', '\'', ':', ' ', ','])).parent());
    // The box can write that file, so it must not name a place that is anything else.
    let is_store =
        |it: &&Path| {
            it.is_absolute()
                && it.iter().all(|part| part != "..")
                && it.ends_with("store") | it.ends_with(".pnpm-store")
                && launch.folders.roots.iter().all(|root| {
                    !root.path.path().starts_with(it) && !it.starts_with(root.path.path())
                })
        };
    let usual = launch
        .env
        .agent
        .get("PNPM_HOME")
        .map_or(launch.folders.home.as_path().join(".local/share/pnpm"), |it| it.path().into());
    recorded.filter(is_store).map_or(usual.join("store"), Into::into)
}

/// `show` gives what stands for a lasting folder, which has that name. `others` are the box's other mounts.
pub fn mounts(
    launch: &Launch,
    state: &Path,
    others: &[Mount],
    mut show: impl FnMut(&str, PathBuf) -> io::Result<MountSource>,
) -> io::Result<Vec<Mount>> {
    let folder = project_state(state, launch).join("caches");
    create_private_dir(&folder)?;
    let (dir, home) = (Dir::open(&folder)?, launch.folders.home.as_path());
    let cargo =
        launch.env.agent.get("CARGO_HOME").map_or(home.join(".cargo"), |it| it.path().into());
    let caches = CACHES
        .map(|(name, at)| (name, home.join(at)))
        .into_iter()
        .chain([("cargo", cargo.join("registry")), ("cargo-git", cargo.join("git"))]);
    let is_free = |at: &Path| {
        !others
            .iter()
            .any(|it| it.at.starts_with(at) || at.starts_with(&it.at) && !home.starts_with(&it.at))
    };
    let mut mounts = Vec::new();
    // A box may have left anything under these names, so each is opened without following a link.
    for (name, at) in caches
        .filter(|(name, at)| is_free(at) && at.starts_with(home) && dir.make_dir(name).is_ok())
    {
        mounts.push(Mount::new(at, MountSource::Symlink(Path::new(IN_BOX).join(name))));
    }
    mounts.push(Mount::new(IN_BOX, show("caches", folder)?));
    for (name, at) in &launch.folders.persistent_dirs {
        // Side by side and never inside a mount, so no box can swap one for a link.
        let folder = project_state(state, launch).join("own").join(name);
        create_private_dir(&folder)?;
        mounts.push(Mount::new(at.path(), show(name, folder)?));
    }
    Ok(mounts)
}
