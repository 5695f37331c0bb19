//! Finds the project and the added folders, and refuses those that no box may have.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::real_path;
use runpen_host::{Error, Machine};
use runpen_run::trusted_places;
use runpen_sandbox::work_tree_of;
use runpen_store::{Root, RootKind};

/// None of these may be mounted whole.
const SYSTEM_FOLDERS: [&str; 15] = [
    "/usr",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc",
    "/var",
    "/run",
    "/run/runpen",
    "/boot",
    "/dev",
];
/// Nothing in these may be mounted.
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/sys"];

/// The folder named, else the enclosing work tree, else `cwd`. A home that is itself a
/// repository, as for dotfiles, does not count as enclosing.
pub fn find_project(machine: &Machine, cwd: &Path, named: Option<&Path>) -> Result<PathBuf, Error> {
    if let Some(named) = named {
        return existing_folder(machine, named).map_err(|problem| {
            Error::usage(problem).hint("give `--project` a folder that exists")
        });
    }
    let home = real_path(&machine.home);
    Ok(work_tree_of(cwd).filter(|tree| !home.starts_with(tree)).unwrap_or(cwd).to_owned())
}

/// A path that the user has named, with the home in place of a leading `~`.
pub fn expand_home(machine: &Machine, named: &Path) -> PathBuf {
    named.strip_prefix("~").map_or_else(|_| named.to_owned(), |rest| machine.home.join(rest))
}

/// The canonical path of a folder that the user has named, perhaps with `~`.
fn existing_folder(machine: &Machine, named: &Path) -> Result<PathBuf, String> {
    expand_home(machine, named)
        .canonicalize()
        .ok()
        .filter(|path| path.is_dir())
        .ok_or_else(|| format!("there is no folder `{}`", named.display()))
}

/// The reason why no box may have `folder`, if there is one. `folder` must be canonical.
pub fn why_not_mountable(machine: &Machine, folder: &Path) -> Option<String> {
    let home = real_path(&machine.home);
    let is_system = SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system))
        || KERNEL_FOLDERS.iter().any(|kernel| folder.starts_with(kernel));
    if folder == home {
        Some("it is your home, with all your secrets".into())
    } else if home.starts_with(folder) {
        Some("it holds your home, with all your secrets".into())
    } else if is_system {
        Some("it is a system folder".into())
    } else {
        let exposed = machine
            .own_folders()
            .into_iter()
            .map(|private| real_path(private))
            .find(|private| runpen_files::paths_overlap(private, folder))?;
        Some(format!("the agent could then change runpen's own files in `{}`", exposed.display()))
    }
}

/// Checks the values of `--add-dir`, which may be single files too. The error names every problem at once.
pub fn added_folders(
    machine: &Machine,
    project: &Path,
    arguments: &[OsString],
) -> Result<Vec<Root>, Error> {
    let mut roots: Vec<Root> = Vec::new();
    let mut problems = Vec::new();
    for argument in arguments {
        match added_folder(machine, project, argument) {
            Ok(root) if roots.iter().any(|earlier| earlier.path.path() == root.path.path()) => {}
            Ok(root) => roots.push(root),
            Err(problem) => problems.push(problem),
        }
    }
    for inner in &roots {
        let is_writable_and_around = |outer: &Root| {
            outer != inner
                && outer.kind == RootKind::Added
                && inner.path.path().starts_with(outer.path.path())
        };
        if roots.iter().any(is_writable_and_around) {
            problems.push(format!("`{}` is inside another added folder", inner.path.lossy()));
        }
    }
    if !problems.is_empty() {
        return Err(Error::usage(problems.join("; ")).hint(
            "give `--add-dir` a folder or a file of its own, outside the project; the box has it at the same path",
        ));
    }
    Ok(roots)
}

/// Takes the single files that the box can write out of `added`. No checkpoint covers them, so they are
/// no roots.
pub fn take_writable_files(added: &mut Vec<Root>) -> Vec<PathBuf> {
    let files =
        added.extract_if(.., |root| root.kind == RootKind::Added && root.path.path().is_file());
    files.map(|file| file.path.0.into()).collect()
}

pub fn added_folder(machine: &Machine, project: &Path, argument: &OsStr) -> Result<Root, String> {
    let (named, kind) = split_mode_suffix(argument);
    let real = expand_home(machine, named).canonicalize().ok();
    let folder = real
        .filter(|path| path.is_dir() || path.is_file())
        .ok_or_else(|| format!("there is no folder or file `{}`", named.display()))?;
    if let Some(reason) = why_not_mountable(machine, &folder) {
        return Err(format!("`{}` cannot be added: {reason}", folder.display()));
    }
    if named.iter().any(|part| part == "..") {
        return Err(format!(
            "`{}` has `..` in it; if you mean `{}`, write that",
            named.display(),
            folder.display()
        ));
    }
    if folder.starts_with(project) || (kind == RootKind::Added && project.starts_with(&folder)) {
        return Err(format!("`{}` cannot be added: it overlaps the project", folder.display()));
    }
    if kind == RootKind::Added
        && folder.is_file()
        && !trusted_places(machine, &[&folder]).is_empty()
    {
        return Err(format!(
            "this machine obeys `{}`, so it can be added only with `:ro`",
            folder.display()
        ));
    }
    Ok(Root { path: folder.into(), kind })
}

/// Takes `:ro` or `:rw` off the end of a folder's name.
pub fn split_mode_suffix(argument: &OsStr) -> (&Path, RootKind) {
    let bytes = argument.as_bytes();
    let (path, kind) = match bytes.strip_suffix(b":ro") {
        Some(path) => (path, RootKind::ReadOnly),
        None => (bytes.strip_suffix(b":rw").unwrap_or(bytes), RootKind::Added),
    };
    (Path::new(OsStr::from_bytes(path)), kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds folders to a project in `~/work/shop`. `expected` is the result, or the error's message.
    #[track_caller]
    fn check(arguments: &[&str], expected: &str) {
        let temporary = tempfile::tempdir().unwrap();
        let home = temporary.path().canonicalize().unwrap();
        for folder in ["work/shop/src", "lib/docs", "runpen"] {
            std::fs::create_dir_all(home.join(folder)).unwrap();
        }
        for file in ["notes.txt", ".bashrc"] {
            std::fs::write(home.join(file), "").unwrap();
        }
        let machine = Machine {
            settings_home: home.clone(),
            store: home.join("runpen/store"),
            config: home.join("runpen/config"),
            state: home.join("runpen/state"),
            home: home.clone(),
            ..Machine::default()
        };
        let arguments: Vec<_> = arguments.iter().map(OsString::from).collect();
        let describe = |root: &Root| format!("{} {:?}", root.path.lossy(), root.kind);
        let outcome = match added_folders(&machine, &home.join("work/shop"), &arguments) {
            Ok(roots) => roots.iter().map(describe).collect::<Vec<_>>().join(", "),
            Err(error) => error.to_string(),
        };
        assert_eq!(outcome.replace(home.to_str().unwrap(), "~"), expected);
    }

    #[test]
    fn a_folder_is_added_once_and_writable_unless_marked() {
        check(&["~/lib"], "~/lib Added");
        check(&["~/lib:rw"], "~/lib Added");
        check(&["~/lib:ro", "~/lib"], "~/lib ReadOnly");
        check(&["~/work:ro"], "~/work ReadOnly");
        check(&["~/lib:ro", "~/lib/docs"], "~/lib ReadOnly, ~/lib/docs Added");
    }

    #[test]
    fn a_single_file_is_added_but_never_as_writable_if_the_host_obeys_it() {
        check(&["~/notes.txt"], "~/notes.txt Added");
        check(&["~/.bashrc:ro"], "~/.bashrc ReadOnly");
        check(&["~/.bashrc"], "this machine obeys `~/.bashrc`, so it can be added only with `:ro`");
        check(&["/dev/null"], "there is no folder or file `/dev/null`");
    }

    #[test]
    fn a_folder_that_no_box_may_have_is_refused() {
        check(&["~:ro"], "`~` cannot be added: it is your home, with all your secrets");
        check(&["/"], "`/` cannot be added: it holds your home, with all your secrets");
        check(&["/usr"], "`/usr` cannot be added: it is a system folder");
        check(
            &["~/runpen"],
            "`~/runpen` cannot be added: the agent could then change runpen's own files in `~/runpen/store`",
        );
    }

    #[test]
    fn a_folder_that_overlaps_or_is_unclear_is_refused() {
        check(&["~/work"], "`~/work` cannot be added: it overlaps the project");
        check(
            &["~/work/shop/src:ro"],
            "`~/work/shop/src` cannot be added: it overlaps the project",
        );
        check(&["~/lib", "~/lib/docs:ro"], "`~/lib/docs` is inside another added folder");
        check(
            &["~/work/../lib"],
            "`~/work/../lib` has `..` in it; if you mean `~/lib`, write that",
        );
        check(
            &["~/a", "~/b"],
            "there is no folder or file `~/a`; there is no folder or file `~/b`",
        );
    }
}
