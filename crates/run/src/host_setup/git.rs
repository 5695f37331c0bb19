//! What git needs from outside the project: the user's hooks, and the objects that a clone borrows.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_agents::Voucher;
use runpen_files::{Dir, Kind, OsText, normalise, passes_through, real_path};
use runpen_host::{Machine, quoted};
use runpen_sandbox::{HostGit, Searched, search_for_secrets};

use crate::host_setup::inventory::Inventory;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::mounts::lending::{may_lend, read_for_search};

const ALTERNATES: &str = "info/alternates";
const MAX_FILE_LEN: u64 = 4 << 20;
/// Git follows no more lists of borrowed objects, and no real submodules lie deeper.
const MAX_DEPTH: usize = 6;
const MAX_HOOK_FILES: usize = 500;

/// The folder that has the project's objects and config, if no link leads there.
fn git_folder(options: &LiveOptions) -> Option<(PathBuf, Dir)> {
    match &options.git {
        Some(git) => Some((git.common_dir.clone(), Dir::open(&git.common_dir).ok()?)),
        None => Some((
            options.project.join(".git"),
            Dir::open(&options.project).ok()?.dir(".git").ok()?,
        )),
    }
}

fn is_in_box(launch: &Launch, path: &Path) -> bool {
    launch.folders.roots.iter().any(|root| path.starts_with(root.path.path()))
}

/// Mounts the `users_folders` of hooks, and those outside the project that its repository names.
/// Returns the files that the box then has.
pub fn add_hooks(
    machine: &Machine,
    options: &LiveOptions,
    users_folders: &[PathBuf],
    voucher: &dyn Voucher,
    launch: &mut Launch,
    inventory: &mut Inventory,
) -> Vec<OsText> {
    let mut pending = users_folders.to_vec();
    for (named_in, hooks) in named_by_repository(machine, options, launch) {
        if voucher.vouches(&named_in, &real_path(&hooks)) {
            pending.push(hooks);
        } else {
            inventory.breaks(format!(
                "git in the box skips the hooks at `{}`, since an agent could have written `{}`; if they are yours, add `--add-dir {}:ro`",
                hooks.display(),
                named_in.display(),
                quoted(real_path(&hooks)),
            ));
        }
    }
    let mut files = Vec::new();
    let mut lent: Vec<PathBuf> = Vec::new();
    while let Some(named) = pending.pop() {
        let real = real_path(&named);
        if lent.iter().any(|folder| named.starts_with(folder)) || is_in_box(launch, &named) {
            continue;
        }
        if !may_lend(machine, &launch.folders, &named) {
            let hooks = named.display();
            inventory.breaks(format!(
                "git in the box skips the hooks at `{hooks}`, which is too wide a place to give it; move them to a folder of their own"
            ));
            continue;
        }
        let Some(found) = Found::at(&real, voucher) else {
            inventory.breaks(format!(
                "git in the box skips the hooks at `{}`, which has too many files to search for secrets; to give it them as they are, add `--add-dir {}:ro`",
                named.display(),
                quoted(&real),
            ));
            continue;
        };
        inventory.carries(format!("your git hooks in {}", real.display()));
        launch.folders.read_only_mounts.push(((&real).into(), (&named).into()));
        for file in found.files.iter().filter(|file| holds_secret(file)) {
            let file = file.display();
            inventory.lacks(format!(
                "the box has your hook's `{file}` with a secret overwritten, so the hook may fail"
            ));
        }
        files.extend(
            found.files.iter().map(|file| named.join(file.strip_prefix(&real).unwrap_or(file))),
        );
        pending.extend(found.link_targets);
        lent.push(named);
    }
    // A path that was joined to nothing ends in a slash.
    files.iter().map(|file| file.components().as_path().into()).collect()
}

fn holds_secret(file: &Path) -> bool {
    search_for_secrets(&read_for_search(file)) != Searched::Clean
}

/// The places outside the box where the repository's own config or links have git look for hooks,
/// each after the file that says so.
fn named_by_repository(
    machine: &Machine,
    options: &LiveOptions,
    launch: &Launch,
) -> Vec<(PathBuf, PathBuf)> {
    let Some((path, git)) = git_folder(options) else { return Vec::new() };
    let mut named = Vec::new();
    let config = git.read("config", MAX_FILE_LEN).unwrap_or_default().to_ascii_lowercase();
    if memchr::memmem::find(&config, b"hookspath").is_some()
        && let Some(host_git) = HostGit::find(machine, &launch.folders.writable_paths())
    {
        let settings = host_git.list(Some(&path.join("config")), false).unwrap_or_default();
        for [_, _, value] in settings.iter().filter(|[_, key, _]| key == "core.hookspath") {
            let in_home = value.strip_prefix("~/").map(|rest| machine.home.join(rest));
            named.push((
                path.join("config"),
                in_home.unwrap_or_else(|| options.project.join(value)),
            ));
        }
    }
    let hooks = git.dir("hooks").and_then(|hooks| hooks.names()).unwrap_or_default();
    let hooks = hooks.iter().map(|name| Path::new("hooks").join(name));
    for link in hooks.chain(["hooks".into()]) {
        if let Ok(target) = git.link_target(&link) {
            let link = path.join(link);
            named.push((link.clone(), link.with_file_name("").join(target)));
        }
    }
    let mut named: Vec<_> =
        named.into_iter().map(|(file, hooks)| (file, normalise(&hooks))).collect();
    named.retain(|(_, hooks)| {
        (hooks.is_dir() || hooks.is_file()) && !is_in_box(launch, &real_path(hooks))
    });
    named
}

/// What a file or folder of hooks has.
#[derive(Default)]
struct Found {
    files: Vec<PathBuf>,
    /// Git skips a hook whose link leads nowhere, and says nothing.
    link_targets: Vec<PathBuf>,
}

impl Found {
    /// `None` if there are too many files.
    fn at(top: &Path, voucher: &dyn Voucher) -> Option<Self> {
        let mut found = Self::default();
        let mut pending = std::collections::VecDeque::from([top.to_owned()]);
        while found.files.len() < MAX_HOOK_FILES
            && let Some(path) = pending.pop_front()
        {
            if let Ok(target) = path.read_link() {
                if path.exists() && voucher.vouches(&path, &real_path(&path)) {
                    found.link_targets.push(normalise(&path.with_file_name("").join(target)));
                }
            } else if path.is_file() {
                found.files.push(path);
            } else if path.ends_with(".git") {
                // Hooks are often a clone, whose remote may have a token in its URL.
                pending.extend(["config", "FETCH_HEAD", "logs"].map(|name| path.join(name)));
            } else if let Ok(entries) = path.read_dir() {
                pending.extend(entries.flatten().map(|entry| entry.path()));
            }
        }
        pending.is_empty().then_some(found)
    }
}

/// Mounts the objects that the project's repository and its submodules borrow, as after
/// `git clone --reference`. The lender's config and refs stay out.
pub fn add_borrowed_objects(
    machine: &Machine,
    options: &LiveOptions,
    voucher: &dyn Voucher,
    launch: &mut Launch,
    inventory: &mut Inventory,
) {
    let Some((path, git)) = git_folder(options) else { return };
    let mut pending = object_folders(&path, &git, MAX_DEPTH);
    let mut seen = Vec::new();
    while let Some((objects, list)) = pending.pop() {
        for line in
            list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty() && line[0] != b'#')
        {
            let named = normalise(&objects.join(OsStr::from_bytes(line)));
            let real = real_path(&named);
            if seen.contains(&named) || !real.is_dir() {
                continue;
            }
            seen.push(named.clone());
            let is_object_store =
                real.join("pack").is_dir() && real.with_file_name("HEAD").is_file();
            if !is_in_box(launch, &named) {
                let is_believed = is_object_store
                    && may_lend(machine, &launch.folders, &named)
                    && voucher.vouches(&objects.join(ALTERNATES), &real);
                if !is_believed {
                    let advice = match is_object_store {
                        true => format!("; if that is yours, add `--add-dir {}:ro`", quoted(&real)),
                        false => String::new(),
                    };
                    inventory.breaks(format!(
                        "git in the box lacks the objects that it borrows from `{}`, since an agent could have named that folder{advice}",
                        real.display(),
                    ));
                    continue;
                }
                inventory
                    .carries(format!("the git objects that are borrowed from {}", real.display()));
                launch.folders.read_only_mounts.push(((&real).into(), (&named).into()));
            }
            if !passes_through(&named, &launch.folders.writable_paths())
                && let Ok(list) =
                    Dir::open(&real).and_then(|dir| dir.read(ALTERNATES, MAX_FILE_LEN))
            {
                pending.push((real, list));
            }
        }
    }
}

/// Each folder of objects in `git` or its submodules that borrows, with its list of lenders.
fn object_folders(path: &Path, git: &Dir, depth_left: usize) -> Vec<(PathBuf, Vec<u8>)> {
    let list = git.read(Path::new("objects").join(ALTERNATES), MAX_FILE_LEN);
    let mut found = Vec::from_iter(list.map(|list| (path.join("objects"), list)));
    // A submodule's name may have slashes, so a folder that is no repository is searched whole.
    let is_repository = git.meta("HEAD").is_ok();
    for (name, kind) in git.entries().unwrap_or_default() {
        let may_hold_more = kind == Kind::Dir && (!is_repository || name == "modules");
        if may_hold_more
            && depth_left > 0
            && let Ok(inner) = git.dir(&name)
        {
            found.extend(object_folders(&path.join(&name), &inner, depth_left - 1));
        }
    }
    found
}
