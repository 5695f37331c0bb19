//! The user's files as they are to be, held in memory until every change has been worked out.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{OsText, replace_file};
use runpen_host::{Error, ErrorKind, quoted};
use runpen_shell::index;

use crate::ledger::Ledger;
use crate::settings_edit;

/// Files as they are to be.
#[derive(Default)]
pub struct Drafts(pub BTreeMap<PathBuf, Vec<u8>>);

impl Drafts {
    pub fn change<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut Vec<u8>) -> Result<T, String>,
    ) -> Result<T, Error> {
        let failed = |why: String| {
            Error::new(
                ErrorKind::Settings,
                format!("cannot change `{}`, so nothing was written: {why}", file.display()),
            )
            .hint(format!("${{EDITOR:-vi}} {}", quoted(file)))
        };
        if !self.0.contains_key(file) {
            let bytes = match std::fs::read(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                read => read.map_err(|error| failed(error.to_string()))?,
            };
            if file.exists() && rustix::fs::access(file, rustix::fs::Access::WRITE_OK).is_err() {
                return Err(failed("it is read-only".into()));
            }
            self.0.insert(file.into(), bytes);
        }
        change(self.0.entry(file.into()).or_default()).map_err(failed)
    }

    pub fn change_text<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut String) -> Result<T, String>,
    ) -> Result<T, Error> {
        self.change(file, |bytes| {
            let mut text = String::from_utf8(bytes.clone())
                .ok()
                .filter(|it| !it.contains('\0'))
                .ok_or("it is not UTF-8")?;
            change(&mut text).inspect(|_| *bytes = text.into())
        })
    }

    pub fn take_back(&mut self, ledger: &Ledger) -> Result<(), Error> {
        for (file, made) in ledger.edits.iter().rev().filter(|(file, _)| file.path().exists()) {
            self.change_text(file.path(), |text| {
                settings_edit::take_back(file.path(), text, made)
            })?;
        }
        Ok(())
    }

    pub fn take_out_index(&mut self, file: &Path) -> Result<(), Error> {
        self.change(file, |bytes| index::without_block(bytes).map(|rest| *bytes = rest))
    }

    /// An empty file among `created` is removed, unless the user has since made it a link.
    pub fn write(self, created: &[OsText]) -> Result<Vec<PathBuf>, Error> {
        let mut changed = Vec::new();
        for (file, bytes) in self.0 {
            let is_spent =
                matches!(bytes.trim_ascii(), b"" | b"{}") && created.contains(&(&file).into());
            let written = match std::fs::read(&file).ok() {
                Some(_) if is_spent && !file.is_symlink() => std::fs::remove_file(&file),
                Some(_)
                    if bytes.is_empty()
                        && file.extension().is_some_and(|it| it == "json")
                        && is_spent =>
                {
                    replace_file(&file, b"{}\n")
                }
                before if before.as_deref().unwrap_or_default() == bytes => continue,
                _ => replace_file(&file, &bytes),
            };
            written.map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot write `{}`: {error}", file.display()))
            })?;
            changed.push(file);
        }
        Ok(changed)
    }
}
