//! The user's files as they are to be, held in memory until every change has been worked out.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::Edit;
use runpen_files::{OsText, replace_file};
use runpen_host::{Error, ErrorKind, quoted};
use runpen_shell::index;

use crate::ledger::Ledger;
use crate::settings_edit::AppliedEdit;

/// The new content of each file that has been looked at.
#[derive(Default)]
pub struct Drafts(BTreeMap<PathBuf, Vec<u8>>);

impl Drafts {
    pub fn apply_edit(&mut self, file: &Path, edit: &Edit) -> Result<AppliedEdit, Error> {
        self.change_text(file, |text| AppliedEdit::apply(file, text, edit))
    }

    /// Takes back the ledger's edits, newest first, in the files that still exist.
    pub fn revert_edits(&mut self, ledger: &Ledger) -> Result<(), Error> {
        for (file, edit) in ledger.edits.iter().rev() {
            let file = file.path();
            if file.exists() {
                self.change_text(file, |text| edit.revert(file, text))?;
            }
        }
        Ok(())
    }

    /// Puts the index of the user's shell into an instruction file, in place of any that is there.
    pub fn set_index(&mut self, file: &Path, text: &str) -> Result<(), Error> {
        self.change(file, |bytes| {
            *bytes = index::with_block(bytes, text)?;
            Ok(())
        })
    }

    pub fn remove_index(&mut self, file: &Path) -> Result<(), Error> {
        self.change(file, |bytes| {
            *bytes = index::without_block(bytes)?;
            Ok(())
        })
    }

    /// The drafts' files that do not exist yet, and the missing folders above those files.
    pub fn missing_paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().flat_map(|file| file.ancestors().take_while(|path| !path.exists()))
    }

    /// Writes the drafts that differ from their files, and returns those files. `created` has the
    /// files that a set-up made, which are removed once they set nothing.
    pub fn write(self, created: &[OsText]) -> Result<Vec<PathBuf>, Error> {
        let mut changed = Vec::new();
        for (file, bytes) in self.0 {
            let is_changed = write_draft(&file, &bytes, created).map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot write `{}`", file.display())).cause(error)
            })?;
            if is_changed {
                changed.push(file);
            }
        }
        Ok(changed)
    }

    /// Has `change` work on the draft of `file`, which starts as the file's content.
    fn change<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut Vec<u8>) -> Result<T, String>,
    ) -> Result<T, Error> {
        let cannot_change = |reason: String| {
            let message = format!("cannot change `{}`, so nothing was written", file.display());
            Error::new(ErrorKind::Settings, message)
                .cause(reason)
                .hint(format!("${{EDITOR:-vi}} {}", quoted(file)))
        };
        if !self.0.contains_key(file) {
            self.0.insert(file.into(), read_for_change(file).map_err(cannot_change)?);
        }
        change(self.0.entry(file.into()).or_default()).map_err(cannot_change)
    }

    fn change_text<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut String) -> Result<T, String>,
    ) -> Result<T, Error> {
        self.change(file, |bytes| {
            let mut text = match str::from_utf8(bytes) {
                // Text in UTF-16 can be valid UTF-8, but has zero bytes.
                Ok(text) if !text.contains('\0') => text.to_owned(),
                _ => return Err("it is not UTF-8".into()),
            };
            let result = change(&mut text)?;
            *bytes = text.into();
            Ok(result)
        })
    }
}

/// Reads a file that the user may write. A missing file reads as empty.
fn read_for_change(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| error.to_string())?,
    };
    if file.exists() && rustix::fs::access(file, rustix::fs::Access::WRITE_OK).is_err() {
        return Err("it is read-only".into());
    }
    Ok(bytes)
}

/// Returns whether the file was written or removed.
fn write_draft(file: &Path, bytes: &[u8], created: &[OsText]) -> io::Result<bool> {
    let current = std::fs::read(file).ok();
    let is_obsolete = current.is_some()
        && matches!(bytes.trim_ascii(), b"" | b"{}")
        && created.contains(&file.into());
    let is_json = file.extension().is_some_and(|extension| extension == "json");
    if is_obsolete && !file.is_symlink() {
        std::fs::remove_file(file)?;
    } else if is_obsolete && is_json && bytes.is_empty() {
        // The user has since made the file a link, so the file stays, and must stay JSON.
        replace_file(file, b"{}\n")?;
    } else if current.unwrap_or_default() != bytes {
        replace_file(file, bytes)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}
