//! Shells that are started by their path. A box can have runpen's binary mounted over the system's
//! shells, which are then covered, and the real ones in a folder of the run's.
//!
//! Invariant: a covered shell that is a part of a command, or a script's interpreter, becomes the
//! real shell with all that it was started with: arguments, name, descriptors and signals.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use runpen_files::platform;

use crate::run_folder::{BOX_FOLDER, REAL_SHELLS, WITNESS};
use crate::variables::IN_COMMAND;

/// The names of the shells that can be covered.
const COVERED_SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const SYSTEM_FOLDERS: [&str; 2] = ["/bin", "/usr/bin"];

/// Whether a file, named by its real path, is a shell and nothing else. BusyBox, for one, is many
/// other programs too.
pub fn can_be_covered(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    SYSTEM_FOLDERS.iter().any(|folder| file.parent() == Some(Path::new(folder)))
        && COVERED_SHELLS.iter().any(|shell| name.starts_with(shell))
}

/// The files of this system's shells that can be covered.
pub fn shell_files() -> BTreeSet<PathBuf> {
    let find = |name: &&str| {
        SYSTEM_FOLDERS.iter().find_map(|folder| Path::new(folder).join(name).canonicalize().ok())
    };
    COVERED_SHELLS.iter().filter_map(find).filter(|file| can_be_covered(file)).collect()
}

/// What `runpen-helper --shells` prints: each of [`shell_files`], with its content in base64.
pub(crate) fn shell_contents() -> BTreeMap<PathBuf, String> {
    let with_content = |file: PathBuf| {
        let content = BASE64_STANDARD.encode(std::fs::read(&file).ok()?);
        Some((file, content))
    };
    shell_files().into_iter().filter_map(with_content).collect()
}

/// The real shell, if `program` leads to a covered one.
pub fn uncovered(program: &Path) -> Option<PathBuf> {
    let folder = Path::new(REAL_SHELLS);
    if !folder.exists() {
        return None;
    }
    let file = program.canonicalize().ok()?;
    Some(folder.join(file.file_name()?)).filter(|real| can_be_covered(&file) && real.exists())
}

/// This process, if it was started in place of a covered shell.
pub(crate) struct CoveredStart {
    real: PathBuf,
    /// The file that the kernel was asked to run: the shell, or a script.
    started_as: PathBuf,
}

impl CoveredStart {
    pub fn detect() -> Option<Self> {
        let own_path = Path::new("/proc/self/exe").read_link().ok()?;
        let started_as = platform::started_as();
        // The shim starts its witness by this path.
        if !can_be_covered(&own_path) || started_as == Path::new("/proc/self/exe") && is_witness() {
            return None;
        }
        Some(Self { real: uncovered(&own_path)?, started_as })
    }

    /// The name by which the host knows the shell.
    pub fn name(&self) -> &str {
        self.started_as.file_name().and_then(OsStr::to_str).unwrap_or("sh")
    }

    /// A path of the real shell that gives its process the name that this one has.
    pub fn real_shell(&self) -> PathBuf {
        under_name(&self.real, self.started_as.file_name().unwrap_or_default())
    }

    /// Whether the host has no say in this shell.
    fn is_left_alone(&self) -> bool {
        std::env::var_os(IN_COMMAND).is_some()
            || crate::command_mark::is_set()
            || uncovered(&self.started_as).is_none()
            || is_recipe()
    }
}

/// Whether a task runner has started this shell. Outside any command, its recipe is the run's program.
/// As a command, it would count all the commands of an agent below it as one.
fn is_recipe() -> bool {
    let parent = std::os::unix::process::parent_id();
    let name = std::fs::read_to_string(format!("/proc/{parent}/comm")).unwrap_or_default();
    ["make", "gmake", "just"].contains(&name.trim_end())
}

fn is_witness() -> bool {
    std::env::args_os().next().is_some_and(|name| name == WITNESS)
}

/// A link called `name` to the `real` shell. The kernel names a process after the file that it
/// runs, and `pkill` finds a script by that name.
pub(crate) fn under_name(real: &Path, name: &OsStr) -> PathBuf {
    let shell = real.file_name().unwrap_or_default();
    if name == shell {
        return real.into();
    }
    let folder = Path::new(BOX_FOLDER).join("names").join(shell);
    let link = folder.join(name);
    if !link.is_symlink() {
        let _ = std::fs::create_dir_all(&folder);
        let _ = std::os::unix::fs::symlink(real, &link);
    }
    if link.read_link().is_ok_and(|target| target == real) { link } else { real.into() }
}

/// Becomes the real shell, if this process is a covered one in which the host has no say.
///
/// Call it before Rust's runtime starts, which ignores `SIGPIPE` and opens closed descriptors.
pub fn become_real_shell() {
    let Some(start) = CoveredStart::detect() else { return };
    if !start.is_left_alone() {
        crate::sigpipe::remember();
        return;
    }
    let c_string = |text: OsString| CString::new(text.into_vec()).unwrap_or_default();
    let args: Vec<_> = std::env::args_os().map(c_string).collect();
    let _ = nix::unistd::execv(&c_string(start.real_shell().into()), &args);
}
