//! Finds the project and the added folders, and refuses those that no box may have.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::real_path;
use runpen_host::{Error, Machine};
use runpen_sandbox::work_tree_of;
use runpen_store::{Root, RootKind};

const SYSTEM_FOLDERS: &str = "/usr /usr/bin /usr/sbin /usr/lib /usr/lib64 /bin /sbin /lib /lib64 /etc /var /run /run/runpen /boot /dev";
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/sys"];

/// The folder named, else the enclosing work tree, else `cwd`. A home that is itself a
/// repository, as for dotfiles, does not count as enclosing.
pub fn find_project(machine: &Machine, cwd: &Path, named: Option<&Path>) -> Result<PathBuf, Error> {
    let home = real_path(&machine.home);
    match named {
        Some(named) => existing_folder(machine, named)
            .map_err(|why| Error::usage(why).hint("give `--project` a folder that exists")),
        None => {
            Ok(work_tree_of(cwd).filter(|tree| !home.starts_with(tree)).unwrap_or(cwd).to_owned())
        }
    }
}

fn existing_folder(machine: &Machine, named: &Path) -> Result<PathBuf, String> {
    let path =
        named.strip_prefix("~").map_or_else(|_| named.to_owned(), |rest| machine.home.join(rest));
    path.canonicalize()
        .ok()
        .filter(|path| path.is_dir())
        .ok_or_else(|| format!("there is no folder `{}`", named.display()))
}

pub fn why_not_mountable(machine: &Machine, folder: &Path) -> Option<String> {
    let home = real_path(&machine.home);
    let is_system = SYSTEM_FOLDERS.split(' ').any(|system| folder == Path::new(system))
        || KERNEL_FOLDERS.iter().any(|kernel| folder.starts_with(kernel));
    let mut own = machine.own_folders().into_iter().map(|own| real_path(own));
    if folder == home {
        Some("it is your home, with all your secrets".into())
    } else if home.starts_with(folder) {
        Some("it holds your home, with all your secrets".into())
    } else if is_system {
        Some("it is a system folder".into())
    } else {
        let own = own.find(|own| own.starts_with(folder) || folder.starts_with(own))?;
        Some(format!("the agent could then change runpen's own files in `{}`", own.display()))
    }
}

pub fn added_folders(
    machine: &Machine,
    project: &Path,
    given: &[OsString],
) -> Result<Vec<Root>, Error> {
    let (mut roots, mut problems) = (Vec::<Root>::new(), Vec::new());
    for given in given {
        let (named, kind) = match given.as_bytes().strip_suffix(b":ro") {
            Some(named) => (OsStr::from_bytes(named), RootKind::ReadOnly),
            None => (
                given.as_bytes().strip_suffix(b":rw").map_or(&**given, OsStr::from_bytes),
                RootKind::Added,
            ),
        };
        let checked = existing_folder(machine, Path::new(named)).and_then(|folder| {
            match why_not_mountable(machine, &folder) {
                None if Path::new(named).iter().any(|part| part == "..") => Err(format!(
                    "`{}` has `..` in it; if you mean `{}`, write that",
                    named.display(),
                    folder.display()
                )),
                Some(why) => Err(format!("`{}` cannot be added: {why}", folder.display())),
                None if folder.starts_with(project)
                    || kind == RootKind::Added && project.starts_with(&folder) =>
                {
                    Err(format!("`{}` cannot be added: it overlaps the project", folder.display()))
                }
                None => Ok(folder),
            }
        });
        match checked {
            Ok(folder) if roots.iter().any(|root| root.path.path() == folder) => {}
            Ok(folder) => roots.push(Root { path: folder.into(), kind }),
            Err(problem) => problems.push(problem),
        }
    }
    let is_within_writable = |inner: &&Root| {
        roots.iter().any(|outer| {
            outer != *inner
                && outer.kind == RootKind::Added
                && inner.path.path().starts_with(outer.path.path())
        })
    };
    problems.extend(
        roots
            .iter()
            .filter(is_within_writable)
            .map(|root| format!("`{}` is inside another added folder", root.path.lossy())),
    );
    if problems.is_empty() {
        Ok(roots)
    } else {
        Err(Error::usage(problems.join("; "))
            .hint("give `--add-dir` a folder of its own, outside the project; the box has it at the same path"))
    }
}
