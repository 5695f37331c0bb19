//! Keeps a run's warnings on disk until they have been shown, so that a closed terminal, a kill or a
//! panic loses none.
//!
//! Each command that has warnings has a file of JSON strings, one to a line, and holds a lock on it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use runpen_files::{Dir, create_private_dir};
use runpen_host::Machine;

const FOLDER: &str = "warnings";

/// One command's warnings.
pub struct UnshownWarnings {
    path: PathBuf,
    /// What a later command says before each warning.
    prefix: String,
    /// Made for the first warning.
    file: Mutex<Option<File>>,
}

impl UnshownWarnings {
    /// `project` is the one that the warnings are about, if they are all about one.
    pub fn new(machine: &Machine, project: Option<&Path>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("{:020}-{}", now.as_nanos(), std::process::id());
        let prefix = match project {
            Some(project) => {
                format!("an earlier run in `{}` could not show this: ", project.display())
            }
            None => String::new(),
        };
        Self { path: machine.state.join(FOLDER).join(name), prefix, file: Mutex::default() }
    }

    /// Stores a warning. If that fails, the caller's own try to show it is the only one.
    pub fn add(&self, warning: &str) {
        let mut file = self.file.lock();
        if file.is_none() {
            *file = self.create().ok();
        }
        if let Some(file) = &mut *file {
            let line = serde_json::Value::from(format!("{}{warning}", self.prefix));
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Forgets the warnings so far, since the user has seen them.
    pub fn mark_shown(&self) {
        let mut file = self.file.lock();
        if file.is_some() {
            let _ = std::fs::remove_file(&self.path);
            *file = None;
        }
    }

    /// Gives `show` the warnings that ended commands have left, oldest first. They stay unless it
    /// returns that it has shown them.
    pub fn show_left_over(machine: &Machine, show: impl Fn(&[String]) -> bool) {
        let Ok(dir) = Dir::open(&machine.state.join(FOLDER)) else { return };
        for name in dir.names().unwrap_or_default() {
            let Ok((file, _)) = dir.file(&name) else { continue };
            if file.try_lock().is_err() {
                continue;
            }
            // Reading by name finds nothing if another command has just shown the file.
            let text = dir.read(&name, u64::MAX).unwrap_or_default();
            let lines = text.split(|byte| *byte == b'\n');
            let warnings: Vec<String> =
                lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
            // An empty file may be one that its command has yet to lock.
            if !warnings.is_empty() && show(&warnings) {
                let _ = dir.remove_file(&name);
            }
        }
    }

    fn create(&self) -> io::Result<File> {
        let folder = self.path.parent().unwrap_or(&self.path);
        create_private_dir(folder)?;
        let file = Dir::open(folder)?.create(self.path.file_name().unwrap_or_default(), 0o600)?;
        file.lock()?;
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_warning_stays_until_it_has_been_shown() {
        let state = tempfile::tempdir().unwrap();
        let machine = Machine { state: state.path().into(), ..Machine::default() };
        let offered = |is_shown| {
            let seen = RefCell::new(Vec::new());
            UnshownWarnings::show_left_over(&machine, |warnings| {
                seen.borrow_mut().extend_from_slice(warnings);
                is_shown
            });
            seen.into_inner()
        };
        let warnings = UnshownWarnings::new(&machine, Some("/srv/app".as_ref()));
        warnings.add("seen");
        warnings.mark_shown();
        warnings.add("two\nlines");
        assert!(offered(true).is_empty(), "its command is still alive");

        warnings.file.lock().take().unwrap().unlock().unwrap();

        let expected = ["an earlier run in `/srv/app` could not show this: two\nlines"];
        assert_eq!(offered(false), expected);
        assert_eq!(offered(true), expected);
        assert!(offered(true).is_empty());
    }
}
